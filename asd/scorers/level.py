"""Loudness, with a fixed tolerance."""

from torch import Tensor

from asd.scorers.base import References, Scorer


class Level(Scorer):
    """Very low within `tolerance` dB of some normal clip's level, and above any threshold a few dB further out.

    The tolerance is not learned: training clips are often steadier in level than a site will stay.
    """

    reads = ("level",)
    standardised = True
    levels: Tensor

    def __init__(self, tolerance: float = 3.0) -> None:
        super().__init__()
        self.tolerance = tolerance
        self.learned("levels")

    def fit(self, normal: References) -> None:
        self.levels = normal.outputs["level"][:, 0].clone()

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        beyond = ((outputs["level"] - self.levels).abs().amin(1) - self.tolerance).clamp(min=0)
        return 12 * beyond - 20  # in standard deviations: far below any threshold, and 16 at 3 dB beyond
