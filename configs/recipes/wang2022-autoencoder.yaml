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

quick:
  trainer.max_epochs: 2
  members.conv-autoencoder.model.backbone.widths: [4, 4, 8]
