# Wang et al. 2022, section 2.3: one section against pseudo-anomalies. Give --data.machine and --data.section.
model:
  class_path: asd.training.OutlierExposure
  init_args:
    frontend:
      class_path: asd.nn.LogMel
      init_args: {n_fft: 1024, hop_length: 512, n_mels: 128, standardise: true}
    backbone: {class_path: asd.nn.Timm, init_args: {name: resnet34}}
    objectives:
      - {class_path: asd.training.CrossEntropy}
      - {class_path: asd.training.Focal, init_args: {gamma: 2.0}}
    mixup: {alpha: 0.2}
    other_machines: 0.1
    last_epochs: 10
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 1.0e-4}}
data:
  batch_size: 32
  min_batches: 8
trainer:
  max_epochs: 30
