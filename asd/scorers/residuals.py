"""Scores from what an autoencoder fails to reconstruct."""

import torch
from torch import Tensor

from asd.scorers.base import References, Scorer


class ReconstructionError(Scorer):
    """The mean squared error."""

    reads = ("error",)
    needs_clips = False

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Take the network's `error` as the score. See `Scorer.forward`."""
        return outputs["error"]


class Mahalanobis(Scorer):
    """The squared Mahalanobis distance of the time-averaged residual, under the domain that gives the smaller one.

    Each domain's covariance comes from its per-frame residuals.
    """

    reads = ("residual", "residual_moment")
    whiteners: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.learned("whiteners")

    def fit(self, normal: References) -> None:
        """Compute a whitening matrix for each domain. See `Scorer.fit`."""
        whiteners = []
        for domain in normal.domains.unique():
            outputs = normal[normal.domains == domain].outputs
            mean = outputs["residual"].double().mean(0)
            covariance = outputs["residual_moment"].mean(0, dtype=torch.float64) - mean.outer(mean)
            variances, axes = torch.linalg.eigh(covariance)
            whiteners.append(axes * variances.clamp(min=1e-6 * variances.mean() + 1e-12).rsqrt())
        self.whiteners = torch.stack(whiteners).float()

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Compute the smallest squared distance over the domains. See `Scorer.forward`."""
        return (outputs["residual"] @ self.whiteners).square().sum(2).amin(0)
