summary: nearest neighbours on a frozen pre-trained encoder's frequency bands
needs: 5 clips and a model download

sample_rate: 16000
members:
  encoder:
    takes: audio
    network: {class_path: asd.nn.Encoder, init_args: {name: MIT/ast-finetuned-audioset-10-10-0.4593}}
encoder_settings: [members.encoder.network.name]
scores:
  distance:
    members: [encoder]
    scorer: {class_path: asd.scorers.Cosine, init_args: {bands: null, density: 0.25}}
output: distance

variants:
  clap: {sample_rate: 48000, members.encoder.network.name: laion/clap-htsat-unfused}
  deviation: {members.encoder.network.pooling: deviation} # tokens that stand out count for more
