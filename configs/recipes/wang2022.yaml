summary: "Wang 2022: the convex ensemble of all four detectors"
needs: two sections per machine

include: [wang2022-distance, wang2022-binary]
scores:
  ensemble:
    standardise: true
    fuse: {classifier: 0.25, autoencoder: 0.25, binary: 0.25, distance: 0.25}
output: ensemble

# Table 6, system 1.
machines:
  ToyCar: {scores.ensemble.fuse: {classifier: 0.1, autoencoder: 0.4, binary: 0.5, distance: 0}}
  ToyTrain: {scores.ensemble.fuse: {classifier: 0.8, autoencoder: 0, binary: 0.1, distance: 0.1}}
  bearing: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0, binary: 0.8, distance: 0}}
  fan: {scores.ensemble.fuse: {classifier: 0.4, autoencoder: 0, binary: 0.2, distance: 0.4}}
  gearbox: {scores.ensemble.fuse: {classifier: 0, autoencoder: 0.4, binary: 0.1, distance: 0.5}}
  slider: {scores.ensemble.fuse: {classifier: 0.6, autoencoder: 0.3, binary: 0.1, distance: 0}}
  valve: {scores.ensemble.fuse: {classifier: 0.7, autoencoder: 0, binary: 0.1, distance: 0.2}}

# The other columns of Table 6.
variants:
  system1: {}
  system2:
    machines:
      ToyCar: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0.3, binary: 0.5, distance: 0}}
      ToyTrain: {scores.ensemble.fuse: {classifier: 0.7, autoencoder: 0, binary: 0.2, distance: 0.1}}
      bearing: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0, binary: 0.8, distance: 0}}
      fan: {scores.ensemble.fuse: {classifier: 0.4, autoencoder: 0, binary: 0.2, distance: 0.4}}
      gearbox: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0.3, binary: 0.2, distance: 0.3}}
      slider: {scores.ensemble.fuse: {classifier: 0.7, autoencoder: 0.1, binary: 0.2, distance: 0}}
      valve: {scores.ensemble.fuse: {classifier: 0.4, autoencoder: 0, binary: 0.2, distance: 0.4}}
  system3:
    machines:
      ToyCar: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0.3, binary: 0.5, distance: 0}}
      ToyTrain: {scores.ensemble.fuse: {classifier: 0.8, autoencoder: 0, binary: 0.2, distance: 0}}
      bearing: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0, binary: 0.8, distance: 0}}
      fan: {scores.ensemble.fuse: {classifier: 0.3, autoencoder: 0, binary: 0.2, distance: 0.5}}
      gearbox: {scores.ensemble.fuse: {classifier: 0.2, autoencoder: 0.3, binary: 0.2, distance: 0.3}}
      slider: {scores.ensemble.fuse: {classifier: 0.7, autoencoder: 0.1, binary: 0.2, distance: 0}}
      valve: {scores.ensemble.fuse: {classifier: 0.4, autoencoder: 0, binary: 0.2, distance: 0.4}}
  system4:
    machines:
      ToyCar: {scores.ensemble.fuse: {classifier: 0.3, autoencoder: 0.2, binary: 0.5, distance: 0}}
      ToyTrain: {scores.ensemble.fuse: {classifier: 0.7, autoencoder: 0, binary: 0.3, distance: 0}}
      bearing: {scores.ensemble.fuse: {classifier: 0.3, autoencoder: 0, binary: 0.7, distance: 0}}
      fan: {scores.ensemble.fuse: {classifier: 0.5, autoencoder: 0, binary: 0.3, distance: 0.2}}
      gearbox: {scores.ensemble.fuse: {classifier: 0.3, autoencoder: 0.3, binary: 0.3, distance: 0.1}}
      slider: {scores.ensemble.fuse: {classifier: 0.3, autoencoder: 0, binary: 0.3, distance: 0.4}}
      valve: {scores.ensemble.fuse: {classifier: 0.5, autoencoder: 0, binary: 0.3, distance: 0.2}}
