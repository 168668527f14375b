# Wang et al. 2022, section 2.1: what the four section classifiers share. Give it a --model.backbone.
model:
  class_path: asd.training.Classification
  init_args:
    frontend:
      class_path: asd.nn.STgram
      init_args:
        spectrogram:
          class_path: asd.nn.LogMel
          init_args: {n_fft: 1024, hop_length: 512, n_mels: 128, standardise: true}
    objectives:
      - {class_path: asd.training.CrossEntropy, init_args: {weight: 1.0, label_smoothing: 0.1}}
      - {class_path: asd.training.BatchHardTriplet, init_args: {weight: 1.0, margin: 0.3}}
      - {class_path: asd.training.AttributeHeads, init_args: {weight: 0.5}}
    optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 1.0e-4, weight_decay: 0.01}}
    schedule: cosine
data:
  batch_size: 32
  min_batches: 16
  sampler: {class_path: asd.training.PK}
trainer:
  max_epochs: 20
