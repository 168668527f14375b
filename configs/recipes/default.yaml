# Nearest neighbours over fixed views of a clip, with the same settings for every machine.
summary: nearest neighbours over several views; nothing is trained
needs: 5 clips

members:
  views:
    network: {class_path: asd.nn.Views}

scores:
  strikes:
    members: [views]
    scorer:
      class_path: asd.scorers.Neighbours
      init_args: &neighbours {output: strikes, metric: rms, bands: 8, k: 2, density: 0.25, whitening: 0.25, floor: 0.02}
  low_strikes:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: low_strikes}}
  contrast:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: contrast}}
  peaks:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: peaks}}
  spectrum:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: spectrum}}
  tones:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: spectrum, bands: 64}}
  variation:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: variation}}
  ranks:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: ranks}}
  modulation:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: modulation}}
  gaps:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: gaps, bands: 4}}
  oddity:
    members: [views]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {<<: *neighbours, output: oddity, bands: 1}}
  level:
    members: [views]
    scorer: {class_path: asd.scorers.Level}

  # A fault usually shows in one view and band, so the loudest voice counts, not the average.
  # The views that average over the clip also hear every change of background, and count half.
  views:
    method: soft_max
    standardise: true
    fuse:
      strikes: 1
      low_strikes: 1
      contrast: 1
      peaks: 1
      spectrum: 0.5
      tones: 0.5
      variation: 0.5
      ranks: 0.5
      modulation: 0.5
      gaps: 0.5
      oddity: 0.5
      level: 1

output: views
