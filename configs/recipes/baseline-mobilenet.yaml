summary: the official MobileNetV2 section classifier of 2022
needs: two sections per machine

sample_rate: 16000
members:
  mobilenet: {config: mobilenet, per: machine}
scores:
  log_odds:
    members: [mobilenet]
    scorer: {class_path: asd.scorers.WindowLogOdds}
output: log_odds

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the official baseline does; the threshold is then too low

quick:
  data.min_batches: 1
  trainer.max_epochs: 1
  data.crop_hop: null
