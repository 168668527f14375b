summary: a pre-trained encoder, fine-tuned through LoRA on all machines
needs: two sections or conditions, and a model download

sample_rate: 16000
members:
  lora: {config: lora, per: all, takes: audio}
encoder_settings: [members.lora.model.backbone.encoder.name]
scores:
  distance:
    members: [lora]
    scorer: {class_path: asd.scorers.Cosine, init_args: {density: 0.25}}
output: distance

variants:
  clap: {sample_rate: 48000, members.lora.model.backbone.encoder.name: laion/clap-htsat-unfused}
  full: {model.backbone.lora_rank: 0, model.backbone.fine_tune: true, model.optimizer.lr: 1.0e-5} # train every weight

quick:
  data.min_batches: 1
  trainer.max_epochs: 1
