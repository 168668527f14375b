"""Scores from a classifier's logits."""

import torch
from torch import Tensor

from asd.errors import AsdError
from asd.scorers.base import Normal, Scorer


class LogOdds(Scorer):
    """log((1 - p) / p) of the clip's own section, from the logits, so that it never saturates."""

    reads = ("logits",)
    needs_clips = False
    own: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.learned("own")

    def fit(self, normal: Normal) -> None:
        if not normal.own_classes:
            raise AsdError(f"{type(self).__name__} needs a class for the section, and this network has none for it")
        self.own = torch.tensor(normal.own_classes)

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        logits = outputs["logits"]
        is_own = (torch.arange(logits.shape[1], device=logits.device)[:, None] == self.own).any(1)
        return logits.masked_fill(is_own, -1e30).logsumexp(1) - logits.masked_fill(~is_own, -1e30).logsumexp(1)


class Posterior(LogOdds):
    """1 - p of the clip's own section: what a binary classifier's scores are averaged as."""

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        return 1 / (1 + (-super().forward(outputs)).exp())


class MSP(Scorer):
    """One minus the largest softmax probability."""

    reads = ("logits",)
    needs_clips = False

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        ordered = outputs["logits"].softmax(1).sort(1).values
        return ordered[:, :-1].sum(1)  # the sum of the others keeps its precision where the largest rounds to 1
