"""Scores from a clip's level, with a fixed tolerance."""

from torch import Tensor

from asd.scorers.base import References, Scorer


class Level(Scorer):
    """Scores very low within `tolerance` dB of some normal clip's level, and above any threshold a few dB beyond.

    The tolerance is not learned, since the level often varies less among the training clips than it does later.

    Args:
        tolerance: The difference in dB from the nearest normal level up to which the score does not rise.
    """

    reads = ("level",)
    standardised = True
    levels: Tensor

    def __init__(self, tolerance: float = 3.0) -> None:
        super().__init__()
        self.tolerance = tolerance
        self.learned("levels")

    def fit(self, normal: References) -> None:
        """Store the normal clips' levels. See `Scorer.fit`."""
        self.levels = normal.outputs["level"][:, 0].clone()

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Score in standard deviations, from -20 and rising by 12 per dB beyond the tolerance. See `Scorer.forward`."""
        beyond = ((outputs["level"] - self.levels).abs().amin(1) - self.tolerance).clamp(min=0)
        return 12 * beyond - 20  # in standard deviations: far below any threshold, and 16 at 3 dB beyond
