# The official DCASE autoencoder.
model:
  class_path: asd.training.Reconstruction
  init_args:
    frontend:
      class_path: asd.nn.LogMel
      init_args: {n_fft: 1024, hop_length: 512, n_mels: 128}
    backbone: {class_path: asd.nn.DenseAutoencoder}
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 1.0e-3}}
data:
  # 32 crops of 12 frames give the official batch of 256 vectors, and an epoch as many vectors as the clips hold.
  batch_size: 32
  min_batches: 8
  crop: 5632
  crop_hop: 4096
  crop_spectrograms: true
trainer:
  max_epochs: 100
