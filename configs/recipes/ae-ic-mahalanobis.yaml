summary: "Zhou 2023: the same autoencoder, by Mahalanobis distance"
needs: hundreds of clips

include: [ae-ic]
output: ae-ic-mahalanobis
