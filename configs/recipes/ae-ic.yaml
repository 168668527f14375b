summary: "Zhou 2023: the official autoencoder with MEUS and RDT"
needs: hundreds of clips

sample_rate: 16000
members:
  ae-ic:
    config: autoencoder
    per: machine
    data:
      sampler: {class_path: asd.training.MEUS}
      augmentation: {class_path: asd.training.RDT}
scores:
  ae-ic-error:
    members: [ae-ic]
    scorer: {class_path: asd.scorers.ReconstructionError}
  ae-ic-mahalanobis:
    members: [ae-ic]
    scorer: {class_path: asd.scorers.Mahalanobis}
output: ae-ic-error

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the paper does; the threshold is then too low
  fast: {members.ae-ic.data.augmentation: {class_path: asd.training.FastRDT}} # RDT on the spectrogram

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
