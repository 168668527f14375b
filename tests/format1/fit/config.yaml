# lightning.pytorch==2.6.6
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: auto
  num_nodes: 1
  precision: 32-true
  logger: true
  callbacks: null
  fast_dev_run: false
  max_epochs: 3
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: runs
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: asd.training.Classification
  init_args:
    target: section
    attribute: null
    frontend:
      class_path: asd.nn.STgram
      init_args:
        spectrogram:
          class_path: asd.nn.LogMel
          init_args:
            sample_rate: 16000
            n_fft: 256
            hop_length: 512
            n_mels: 8
            normalise: true
    backbone:
      class_path: asd.nn.TDNN
      init_args:
        width: 4
        last_width: 4
    objectives:
    - class_path: asd.training.CrossEntropy
      init_args:
        weight: 1.0
    - class_path: asd.training.BatchHardTriplet
      init_args:
        weight: 1.0
        margin: 0.3
    - class_path: asd.training.AttributeHeads
      init_args:
        weight: 0.5
    - class_path: asd.training.SubClusterAdaCos
      init_args:
        weight: 1.0
        centres: 16
    scorer: null
    mixup: null
    encoder: null
    last_epochs: 2
    kernels: fast
    optimizer:
      class_path: torch.optim.AdamW
      init_args:
        lr: 0.001
        betas:
        - 0.9
        - 0.999
        eps: 1.0e-08
        weight_decay: 0.0
        amsgrad: false
        maximize: false
        foreach: null
        capturable: false
        differentiable: false
        fused: true
    schedule: cosine
data:
  class_path: asd.training.ClipDataModule
  init_args:
    root: data
    machine: null
    section: null
    channel: 0
    window: null
    holdout: 0.1
    batch_size: 4
    sampler:
      class_path: asd.training.PK
      init_args:
        classes: null
    augmentation: null
    crop: null
    crop_hop: null
    cache_gb: 2.0
    num_workers: 0
    validate: true
track: []
group: null
optimizer: null
lr_scheduler: null
ckpt_path: null
weights_only: null
