"""Scores from a classifier's logits."""

import torch
from torch import Tensor

from asd.errors import AsdError
from asd.scorers.base import References, Scorer


class LogOdds(Scorer):
    """log((1 - p) / p) of the clip's own section, from the logits, so that it never saturates."""

    reads = ("logits",)
    needs_clips = False
    own: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.learned("own")

    def fit(self, normal: References) -> None:
        """Store the indices of the section's classes. See `Scorer.fit`."""
        if not normal.own_classes:
            raise AsdError(f"{type(self).__name__} needs a class for the section, and this network has none for it")
        self.own = torch.tensor(normal.own_classes)

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Compute the log-odds of all other classes against the section's. See `Scorer.forward`."""
        logits = outputs["logits"]
        is_own = (torch.arange(logits.shape[1], device=logits.device)[:, None] == self.own).any(1)
        return logits.masked_fill(is_own, -1e30).logsumexp(1) - logits.masked_fill(~is_own, -1e30).logsumexp(1)


class Posterior(LogOdds):
    """1 - p of the clip's own section. A binary classifier's scores are averaged in this form."""

    is_probability = True

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Compute the probability of all other classes. See `Scorer.forward`."""
        return 1 / (1 + (-super().forward(outputs)).exp())


class HeadPosterior(LogOdds):
    """1 - p by the section's own binary head, for a network that `BinaryHeads` trained."""

    is_probability = True

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Score a batch. See `Scorer.forward`."""
        return 1 / (1 + outputs["logits"][:, self.own].amax(1).exp())


class WindowLogOdds(LogOdds):
    """The mean over a clip's windows of each one's log-odds, as the official MobileNetV2 baseline scores.

    It needs a `Timm` backbone with `frames`, and one class for each section.
    """

    reads = ("window_log_odds",)

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Score a batch. See `Scorer.forward`."""
        return outputs["window_log_odds"][:, self.own].amin(1)


class MSP(Scorer):
    """One minus the largest softmax probability."""

    reads = ("logits",)
    is_probability = True
    needs_clips = False

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Add up the probabilities of all classes but the likeliest. See `Scorer.forward`."""
        ordered = outputs["logits"].softmax(1).sort(1).values
        return ordered[:, :-1].sum(1)  # the sum of the others keeps its precision where the largest rounds to 1
