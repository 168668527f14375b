summary: "Zhou 2023: a ResNet18 per attribute with MEUS and RDT, by KNN"
needs: an attribute that varies

sample_rate: 16000
members:
  acic: {config: acic, per: attribute}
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
  reference: # as the paper has it, without asd's shortcuts
    members:
      acic:
        model: {init_args: {kernels: stock}}
        data: {augmentation: {class_path: asd.training.RDT}}
        trainer: {precision: 32-true}

quick:
  trainer.max_epochs: 2
  members.acic.model.backbone.name: test_resnet
