"""Reconstruction of normal sound."""

from collections.abc import Sequence

from asd.recordings import Window
from asd.scorers import ReconstructionError, Scorer
from asd.training.examples import Examples, Scope, condition
from asd.training.objectives import Objective, SquaredError
from asd.training.tasks.scoring import ScoringTask


class Reconstruction(ScoringTask):
    """Learns to reproduce normal features. Its classes, which a sampler may balance, are the attribute combinations."""

    def default_objectives(self) -> list[Objective]:
        return [SquaredError()]

    def default_scorer(self) -> Scorer:
        return ReconstructionError()

    def choose_examples(self, windows: Sequence[Window], scope: Scope) -> Examples:
        return Examples(windows, [condition(window.clip) for window in windows])
