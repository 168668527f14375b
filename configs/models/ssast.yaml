# SSAST's masked-patch pre-training, at the size of its small model.
model:
  class_path: asd.training.MaskedPatches
  init_args:
    width: 384
    layers: 12
    heads: 6
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 1.0e-4}}
data:
  batch_size: 24
  min_batches: 8
trainer:
  max_epochs: 10
