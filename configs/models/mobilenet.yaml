# The official MobileNetV2 baseline of 2022.
model:
  class_path: asd.training.Classification
  init_args:
    frontend:
      class_path: asd.nn.LogMel
      init_args: {n_fft: 1024, hop_length: 512, n_mels: 128}
    backbone:
      class_path: asd.nn.Timm
      init_args: {name: mobilenetv2_050, frames: 64, hop: 8}
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 1.0e-5}}
data:
  batch_size: 32
  min_batches: 8
  crop: 32256 # one window of 64 frames
  crop_hop: 5120 # 31 per epoch from a clip of 10 s, which holds 32 at a hop of 8 frames
trainer:
  max_epochs: 20
