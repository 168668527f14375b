summary: the official autoencoder, by Mahalanobis distance
needs: hundreds of clips

include: [baseline-ae]
output: mahalanobis
