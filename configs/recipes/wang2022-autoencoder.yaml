summary: "Wang 2022: a convolutional autoencoder per section"
needs: hundreds of clips

sample_rate: 16000
members:
  conv-autoencoder: {config: conv-autoencoder, per: section}
scores:
  autoencoder:
    members: [conv-autoencoder]
    scorer: {class_path: asd.scorers.ReconstructionError}
output: autoencoder

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the paper does; the threshold is then too low
  compact: {members.conv-autoencoder.model.compact: true, members.conv-autoencoder.trainer.max_epochs: 40}

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
  members.conv-autoencoder.model.backbone.widths: [4, 4, 8]
