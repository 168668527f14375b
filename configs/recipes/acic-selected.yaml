summary: "Zhou 2023: one of six models, chosen per machine"
needs: an attribute that varies

include: [baseline-ae, acic, ae-ic]
scores:
  selected:
    standardise: true
    fuse: {error: 0, mahalanobis: 0, ae-ic-error: 0, ae-ic-mahalanobis: 0, acic-msp: 0, acic-knn: 1}
output: selected

# The column of Table 3 with the best harmonic mean.
machines:
  ToyCar: {scores.selected.fuse: {acic-knn: 0, ae-ic-mahalanobis: 1}}
  ToyTrain: {scores.selected.fuse: {acic-knn: 0, acic-msp: 1}}
  bearing: {scores.selected.fuse: {acic-knn: 1}}
  fan: {scores.selected.fuse: {acic-knn: 0, ae-ic-mahalanobis: 1}}
  gearbox: {scores.selected.fuse: {acic-knn: 0, ae-ic-mahalanobis: 1}}
  slider: {scores.selected.fuse: {acic-knn: 0, mahalanobis: 1}}
  valve: {scores.selected.fuse: {acic-knn: 0, mahalanobis: 1}}
