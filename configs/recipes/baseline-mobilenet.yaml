summary: the official MobileNetV2 section classifier of 2022
needs: two sections per machine

sample_rate: 16000
members:
  mobilenet: {config: mobilenet, per: machine}
scores:
  log_odds:
    members: [mobilenet]
    scorer: {class_path: asd.scorers.LogOdds}
output: log_odds

quick:
  trainer.max_epochs: 1
  data.crop_hop: null
