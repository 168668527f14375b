# Dense layers with sub-cluster AdaCos, for precomputed features: one model for all machines.
model:
  class_path: asd.training.Classification
  init_args:
    target: condition
    frontend: {class_path: asd.nn.LogMel}
    backbone: {class_path: asd.nn.MLP, init_args: {depth: 3}}
    objectives:
      - {class_path: asd.training.SubClusterAdaCos, init_args: {centres: 16}}
    mixup: {alpha: 1.0}
    scorer: {class_path: asd.scorers.Cosine}
    optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 1.0e-3, weight_decay: 0.01}}
    schedule: cosine
data:
  batch_size: 64
  min_batches: 8
trainer:
  max_epochs: 100
