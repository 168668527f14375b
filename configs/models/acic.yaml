# Zhou and Long 2023: the classifier of one attribute. Name it with --model.attribute.
model:
  class_path: asd.training.Classification
  init_args:
    target: attribute
    frontend:
      class_path: asd.nn.LogMel
      init_args: {n_fft: 1024, hop_length: 512, n_mels: 128}
    backbone: {class_path: asd.nn.Timm, init_args: {name: resnet18}}
    scorer: {class_path: asd.scorers.KNN}
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 1.0e-4}}
data:
  batch_size: 128
  min_batches: 8
  sampler: {class_path: asd.training.MEUS}
  augmentation: {class_path: asd.training.RDT}
trainer:
  max_epochs: 15
