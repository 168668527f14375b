summary: "Wang 2022: four binary classifiers per section, over their last 10 epochs"
needs: another section or machine

sample_rate: 16000
members:
  binary-tdnn: {config: binary, per: section, model.backbone: {class_path: asd.nn.TDNN}}
  binary-resnet34: {config: binary, per: section}
  binary-conformer: {config: binary, per: section, model.backbone: {class_path: asd.nn.ResNetConformer}}
  binary-fcnn: {config: binary, per: section, model.backbone: {class_path: asd.nn.FCNN}}
scores:
  binary:
    members: [binary-tdnn, binary-resnet34, binary-conformer, binary-fcnn]
    scorer: {class_path: asd.scorers.Posterior}
output: binary

# Section 2.3: the negatives of these two machines are cleaned.
machines:
  ToyCar: {members.binary-*.model.clean: true}
  fan: {members.binary-*.model.clean: true}

variants:
  all-clips: {data.holdout: 0} # train on every clip, as the paper does; the threshold is then too low
  compact: # one trunk per machine and backbone, with a head for each section
    members.binary-*.per: machine
    members.binary-*.model.shared_trunk: true
    members.binary-*.model.objectives: [{class_path: asd.training.BinaryHeads}]
    members.binary-*.model.compact: true
    members.binary-*.model.last_epochs: 4
    members.binary-*.trainer.max_epochs: 10
    scores.binary.scorer: {class_path: asd.scorers.HeadPosterior}
    machines:
      ToyCar: {members.binary-*.model.clean: false}
      fan: {members.binary-*.model.clean: false}

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
  members.*-tdnn.model.backbone.init_args: {width: 32, last_width: 64}
  members.*-resnet34.model.backbone.name: test_resnet
  members.*-conformer.model.backbone.init_args: {stages: [4, 8], width: 16, blocks: 1, heads: 2}
  members.*-fcnn.model.backbone.width: 4
