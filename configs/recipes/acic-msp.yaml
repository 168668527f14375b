summary: "Zhou 2023: the same classifiers, by maximum softmax probability"
needs: an attribute that varies

include: [acic]
output: acic-msp
