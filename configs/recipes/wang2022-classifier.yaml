summary: "Wang 2022: four section classifiers on STgram and SSAST features"
needs: two sections per machine

sample_rate: 16000
members:
  ssast: {config: ssast, per: all, takes: audio}
  classifier-tdnn: {config: tdnn, model.encoder: "member:ssast"}
  classifier-resnet34: {config: resnet34, model.encoder: "member:ssast"}
  classifier-conformer: {config: conformer, model.encoder: "member:ssast"}
  classifier-fcnn: {config: fcnn, model.encoder: "member:ssast"}
encoder_settings: [members.classifier-*.model.encoder]
scores:
  classifier:
    members: [classifier-tdnn, classifier-resnet34, classifier-conformer, classifier-fcnn]
    scorer: {class_path: asd.scorers.LogOdds}
output: classifier

# Table 1.
machines:
  ToyCar:
    members.classifier-*.model.frontend.spectrogram.init_args: {n_fft: 2048, n_mels: 128, hop_length: 256}
  ToyTrain:
    members.classifier-*.model.frontend.spectrogram.init_args: {n_fft: 1024, n_mels: 64, hop_length: 256}
  bearing:
    members.classifier-*.model.frontend.spectrogram.init_args: {n_fft: 4096, n_mels: 64, hop_length: 512}
    members.classifier-*.model.optimizer: {class_path: torch.optim.SGD, init_args: {lr: 1.0e-2, momentum: 0.9}}
  fan:
    members.classifier-*.model.frontend.spectrogram.init_args: {n_fft: 8192, n_mels: 128, hop_length: 512}
  gearbox:
    members.classifier-*.model.frontend.spectrogram:
      {class_path: asd.nn.LogSTFT, init_args: {n_fft: 2048, hop_length: 256, standardise: true}}
  slider:
    members.classifier-*.model.frontend.spectrogram:
      {class_path: asd.nn.LogSTFT, init_args: {n_fft: 4096, hop_length: 512, standardise: true}}
  valve:
    members.classifier-*.model.frontend.spectrogram.init_args: {n_fft: 2048, n_mels: 256, hop_length: 512}

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the paper does; the threshold is then too low
  compact: {members.classifier-*.model.compact: true}

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
  members.ssast.model.init_args: {width: 32, layers: 1, heads: 2}
  members.classifier-*.model.frontend.spectrogram: {class_path: asd.nn.LogMel, init_args: {n_mels: 32}}
  members.*-tdnn.model.backbone.init_args: {width: 32, last_width: 64}
  members.*-resnet34.model.backbone.name: test_resnet
  members.*-conformer.model.backbone.init_args: {stages: [4, 8], width: 16, blocks: 1, heads: 2}
  members.*-fcnn.model.backbone.width: 4
