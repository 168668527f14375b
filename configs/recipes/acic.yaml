summary: "Zhou 2023: a ResNet18 per attribute with MEUS and RDT, by KNN"
needs: an attribute that varies, or 50 clips

sample_rate: 16000
members:
  acic: {config: acic, per: attribute, pseudo_attributes: 8} # clusters stand in where no attribute varies
scores:
  acic-knn:
    members: [acic]
    scorer: {class_path: asd.scorers.KNN}
    references: augmented
  acic-msp:
    members: [acic]
    scorer: {class_path: asd.scorers.MSP}
output: acic-knn

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the paper does; the threshold is then too low
  fast: {members.acic.data.augmentation: {class_path: asd.training.FastRDT}} # RDT on the spectrogram
  reference: {model.kernels: stock, trainer.precision: 32-true} # without any of asd's faster kernels

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
  members.acic.model.backbone.name: test_resnet
