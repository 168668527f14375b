# The network joins the default's views as one more standardised voice, so no labelled anomaly is needed.
# Where it cannot help, it is left out, and the detector is the default one.
summary: the default's views and the several-resolution network
needs: 5 clips; 100 and two conditions for the network

include: [multiresolution, default]
members:
  multiresolution: {min_clips: 100}
scores:
  views:
    fuse: {network: 1}
