"""Keeping the scores of very strange sounds within a range where rounding does not matter."""

from dataclasses import dataclass

import torch
from torch import Tensor

_LINEAR_SPREADS = 50


@dataclass(frozen=True)
class Scale:
    """Scores pass unchanged within 50 deviations of the normal ones. Beyond, they keep their order but grow slowly."""

    centre: float
    spread: float

    @classmethod
    def of(cls, normal: Tensor) -> "Scale":
        centre = float(normal.median())
        return cls(centre, max(float(normal.std()), 0.02 * abs(centre), 1e-12))

    @property
    def reach(self) -> float:
        return _LINEAR_SPREADS * self.spread

    def compress(self, scores: Tensor) -> Tensor:
        within = scores.clamp(self.centre - self.reach, self.centre + self.reach)
        beyond = (scores - within) / self.spread
        return within + self.spread * beyond.sign() * torch.log(1 + torch.log(1 + beyond.abs()))
