summary: "Zhou 2023: the official autoencoder with MEUS and RDT"
needs: hundreds of clips

sample_rate: 16000
members:
  ae-ic:
    config: autoencoder
    per: machine
    data:
      sampler: {class_path: asd.training.MEUS}
      augmentation: {class_path: asd.training.FastRDT}
scores:
  ae-ic-error:
    members: [ae-ic]
    scorer: {class_path: asd.scorers.ReconstructionError}
  ae-ic-mahalanobis:
    members: [ae-ic]
    scorer: {class_path: asd.scorers.Mahalanobis}
output: ae-ic-error

quick:
  trainer.max_epochs: 2
