# Wang et al. 2022, section 2.1: the section classifier with the ResNet-Conformer backbone.
include: classifier
model:
  class_path: asd.training.Classification
  init_args:
    backbone: {class_path: asd.nn.ResNetConformer}
trainer:
  max_epochs: 10 # it overfits sooner than the others
