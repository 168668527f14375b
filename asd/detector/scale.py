"""Compressing extreme scores into a range where rounding does not matter."""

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
        """Measure the normal scores.

        Args:
            normal: At least two held-out scores.

        Returns:
            A scale with their median and standard deviation. The spread is at least 2% of the median's magnitude.
        """
        centre = float(normal.median())
        return cls(centre, max(float(normal.std()), 0.02 * abs(centre), 1e-12))

    @property
    def reach(self) -> float:
        """The distance from the centre within which scores are unchanged."""
        return _LINEAR_SPREADS * self.spread

    def compress(self, scores: Tensor) -> Tensor:
        """Shrink the part of each score that lies beyond `reach`, by a double logarithm.

        Args:
            scores: Scores of any shape.

        Returns:
            Scores of the same shape and in the same order.
        """
        within = scores.clamp(self.centre - self.reach, self.centre + self.reach)
        beyond = (scores - within) / self.spread
        return within + self.spread * beyond.sign() * torch.log(1 + torch.log(1 + beyond.abs()))
