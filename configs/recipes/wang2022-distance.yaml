summary: "Wang 2022: cosine distances on the classifiers' and the autoencoder's embeddings"
needs: two sections per machine

include: [wang2022-classifier, wang2022-autoencoder]
scores:
  classifier-distance:
    members: [classifier-tdnn, classifier-resnet34, classifier-conformer, classifier-fcnn]
    scorer: {class_path: asd.scorers.Cosine, init_args: {k: 1}}
    standardise: true
  autoencoder-distance:
    members: [conv-autoencoder]
    scorer: {class_path: asd.scorers.Cosine, init_args: {k: 1}}
  distance:
    standardise: true
    fuse: {classifier-distance: 1, autoencoder-distance: 1}
output: distance

# Tables 4 and 5: where the mean of the nearest five is used.
machines:
  fan: {scores.classifier-distance.scorer.k: 5}
  slider: {scores.classifier-distance.scorer.k: 5}
  valve: {scores.classifier-distance.scorer.k: 5}
  bearing: {scores.autoencoder-distance.scorer.k: 5}
