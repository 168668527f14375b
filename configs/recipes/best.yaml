# A trained network joins the default's views as one more standardised score, so no labelled anomaly is needed.
# Where it cannot help, it is left out, and the detector is the default one.
summary: the default's views and a network that is trained on all machines
needs: 5 clips; 100 for the network

include: [multiresolution, default]
members:
  multiresolution: {min_clips: 100, pseudo_attributes: 8}
  mlp: {config: mlp, per: all, takes: features, min_clips: 100}
scores:
  views:
    fuse: {network: 1, arrays: 0, features: 1}
  # Each of the network's four branches is a band, and is compared as a view is. A network tells speeds and microphones
  # apart so sharply that, without `tolerance`, letting the harmless changes pass would silence it.
  network:
    scorer:
      class_path: asd.scorers.Neighbours
      init_args: {metric: cosine, bands: 4, k: 2, density: 0.25, whitening: 4, tolerance: 2, log: true}

  # For precomputed features.
  array-parts: {method: soft_max, standardise: true, fuse: {arrays: 1}}
  dense:
    members: [mlp]
    scorer: {class_path: asd.scorers.Neighbours, init_args: {metric: cosine, k: 2, density: 0.25, whitening: 4, log: true}}
  features: {standardise: true, fuse: {array-parts: 1, dense: 4}}

quick:
  members.mlp.model.backbone.width: 16
