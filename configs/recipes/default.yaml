# Nearest neighbours over fixed views of a clip, with the same settings for every machine.
summary: nearest neighbours over several views; nothing is trained
needs: 5 clips

# Changes that should raise no alarm although the training clips may lack them. `tolerance: null` allows none.
tolerance: {speed: 0.03, colour: 2.5, echo: 0.25, background: -18}

members:
  views:
    takes: audio
    network: {class_path: asd.nn.RobustViews}
  array-views:
    takes: features
    network: {class_path: asd.nn.ArrayViews}

scores:
  spectrum:
    members: [views]
    scorer:
      class_path: asd.scorers.Neighbours
      init_args: &neighbours
        {output: spectrum, bands: 24, metric: rms, k: 2, density: 0.25, whitening: 0.25, tolerance: 2, floor: 0.02, log: true}
  fluctuation:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: fluctuation, bands: 4}}
  peaks:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: peaks, bands: 8}}
  strikes:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: strikes, bands: 4}}
  strike_shape:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: strike_shape, bands: 2}}
  modulation:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: modulation, bands: 8}}
  gaps:
    members: [views]
    scorer: {class_path: asd.scorers.Pauses}
  level:
    members: [views]
    scorer: {class_path: asd.scorers.Level}

  # For precomputed features, which have none of the views above.
  arrays:
    members: [array-views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {metric: rms, k: 2, density: 0.25, whitening: 4, bands: null, log: true}}

  # A fault usually shows in one view and band, so the fusion is a log-sum-exp, in which one high member is enough.
  # The mean spectrum also follows every change of background, so it counts less.
  views:
    method: soft_max
    standardise: true
    fuse: {spectrum: 0.7, fluctuation: 1, peaks: 1, strikes: 1, strike_shape: 1, modulation: 1, gaps: 1, level: 1, arrays: 1}

output: views
