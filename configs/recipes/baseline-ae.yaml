summary: the official autoencoder, by mean squared error
needs: hundreds of clips

sample_rate: 16000
members:
  autoencoder: {config: autoencoder, per: machine}
scores:
  error:
    members: [autoencoder]
    scorer: {class_path: asd.scorers.ReconstructionError}
  mahalanobis:
    members: [autoencoder]
    scorer: {class_path: asd.scorers.Mahalanobis}
output: error

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the official baseline does; the threshold is then too low
  fast: # batches of 2,048 vectors in place of 256, so an epoch has an eighth of the steps
    members.autoencoder.data: {crop: 34304, crop_hop: 32768}

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
