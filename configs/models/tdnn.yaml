# Wang et al. 2022, section 2.1: the section classifier with the TDNN x-vector backbone.
include: classifier
model:
  class_path: asd.training.Classification
  init_args:
    backbone: {class_path: asd.nn.TDNN}
