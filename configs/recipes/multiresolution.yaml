summary: one several-resolution network for all machines, with sub-cluster AdaCos
needs: two sections or conditions

members:
  multiresolution: {config: multiresolution, per: all, takes: audio}
scores:
  network:
    members: [multiresolution]
    scorer: {class_path: asd.scorers.Cosine, init_args: {density: 0.25}}
output: network

quick:
  data.min_batches: 1
  trainer.max_epochs: 2
  members.multiresolution.model.backbone.init_args: {width: 4, branch_size: 8}
