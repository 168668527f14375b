summary: "Zhou 2023: the mean of ACIC's and the plain autoencoder's z-scores"
needs: an attribute that varies

include: [baseline-ae, acic]
scores:
  ensemble:
    standardise: true
    fuse: {acic-knn: 1, error: 1}
output: ensemble
