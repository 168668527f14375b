summary: "Zhou 2023: the mean of ACIC's and AE-IC's z-scores"
needs: an attribute that varies

include: [acic, ae-ic]
scores:
  ensemble:
    standardise: true
    fuse: {acic-knn: 1, ae-ic-error: 1}
output: ensemble
