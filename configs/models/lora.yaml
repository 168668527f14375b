# A pre-trained encoder, fine-tuned through LoRA with sub-cluster AdaCos.
model:
  class_path: asd.training.Classification
  init_args:
    target: condition
    frontend: {class_path: asd.nn.Waveform}
    backbone:
      class_path: asd.nn.EncoderBackbone
      init_args:
        lora_rank: 64
        encoder:
          class_path: asd.nn.Encoder
          init_args: {name: MIT/ast-finetuned-audioset-10-10-0.4593}
    objectives:
      - {class_path: asd.training.SubClusterAdaCos}
    scorer: {class_path: asd.scorers.Cosine}
    optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 1.0e-4}}
data:
  batch_size: 8
  min_batches: 8
trainer:
  max_epochs: 16
