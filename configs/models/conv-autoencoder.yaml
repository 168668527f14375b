# Wang et al. 2022, section 2.2: the convolutional autoencoder.
model:
  class_path: asd.training.Reconstruction
  init_args:
    frontend:
      class_path: asd.nn.LogMel
      init_args: {n_fft: 1024, hop_length: 512, n_mels: 128, standardise: true}
    backbone: {class_path: asd.nn.ConvAutoencoder}
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 5.0e-4}}
data:
  batch_size: 64
  min_batches: 8
  crop: 15872 # one window of 32 frames
  crop_hop: 8192 # as many per epoch as a hop of 16 frames gives
trainer:
  max_epochs: 100
