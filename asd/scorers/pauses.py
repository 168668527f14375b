"""Scores for a missing cycle of a machine that strikes at regular intervals."""

import torch
from torch import Tensor

from asd.scorers.base import References, Scorer

_CLEAR_DB = 6  # the least height of strikes between which pauses are measured
_QUIET = 0.4  # of that height: a stretch that stays below this holds no strike
_BANDS = 4


class Pauses(Scorer):
    """Scores very low unless a clip has a pause between strikes that is clearly longer than any in the normal clips.

    The margin grows with the differences between the normal clips' longest pauses, so a machine with an irregular
    cycle, or with no strikes, gets no score from it.
    """

    reads = ("gaps",)
    standardised = True
    quiet: Tensor
    longest: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.learned("quiet", "longest")

    def fit(self, normal: References) -> None:
        """Find the height of the strikes, and the longest pause that is allowed. See `Scorer.fit`."""
        height = _heights(normal.outputs)[:, -1].median()
        self.quiet = torch.where(height > _CLEAR_DB, _QUIET * height, -1e3)[None]
        pauses = self._pauses(normal.outputs)
        self.longest = (pauses.max() + 1 + (pauses.max() - pauses.median()))[None]

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Score in standard deviations, from -20 to 10. See `Scorer.forward`."""
        return 30 * (self._pauses(outputs) - self.longest).clamp(0, 1) - 20

    def _pauses(self, outputs: dict[str, Tensor]) -> Tensor:
        """Measure the length of the longest pause, in quarters of an octave."""
        return (self.quiet - _heights(outputs) + 0.5).clamp(0, 1).sum(1)


def _heights(outputs: dict[str, Tensor]) -> Tensor:
    return outputs["gaps"].unflatten(1, (_BANDS, -1)).mean(1)
