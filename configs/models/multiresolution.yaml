# The several-resolution network with sub-cluster AdaCos: one model for all machines.
model:
  class_path: asd.training.Classification
  init_args:
    target: condition
    frontend: {class_path: asd.nn.Waveform}
    backbone: {class_path: asd.nn.MultiResolution}
    objectives:
      - {class_path: asd.training.SubClusterAdaCos, init_args: {centres: 16}}
    mixup: {alpha: 1.0, p: 0.5, level: waveform}
    scorer: {class_path: asd.scorers.Cosine}
    optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 1.0e-3}}
data:
  batch_size: 64
  min_batches: 8
trainer:
  max_epochs: 16
