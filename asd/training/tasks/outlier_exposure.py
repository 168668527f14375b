"""Binary classification of one section against pseudo-anomalies."""

from collections.abc import Sequence
from typing import Any

from asd.errors import AsdError, Unsuitable
from asd.recordings import Window
from asd.scorers import Posterior, Scorer
from asd.training.examples import Examples, Scope
from asd.training.objectives import CrossEntropy, Focal, Objective
from asd.training.tasks.scoring import ScoringTask

OUTLIER = "outlier"


class OutlierExposure(ScoringTask):
    """The section that `--data.machine` and `--data.section` name, against its machine's others and other machines.

    Args:
        other_machines: The share of other machines' clips that serve as negatives, picked by their content's hash.
        clean: Drop negatives whose attributes equal those of a positive clip. A clip without attributes stays.
    """

    hears_outliers = True

    def __init__(self, other_machines: float = 0.1, clean: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.other_machines, self.clean = other_machines, clean

    def default_objectives(self) -> list[Objective]:
        return [CrossEntropy(), Focal()]

    def default_scorer(self) -> Scorer:
        return Posterior()

    def choose_examples(self, windows: Sequence[Window], scope: Scope) -> Examples:
        positives = [window for window in windows if scope.covers(window.clip.unit)]
        units = sorted({window.clip.unit for window in positives})
        if len(units) != 1:
            listed = ", ".join(map(str, units))
            raise AsdError(
                f"a binary classifier is for one section: choose with --data.machine and --data.section ({listed})"
            )
        (unit,) = units
        siblings = [w for w in windows if w.clip.machine == unit.machine and w.clip.unit != unit]
        strangers = sorted((w for w in windows if w.clip.machine != unit.machine), key=lambda w: w.recording.digest)
        negatives = siblings + strangers[: round(self.other_machines * len(strangers))]
        if self.clean:
            taken = {frozenset(window.clip.attributes.items()) for window in positives} - {frozenset()}
            negatives = [window for window in negatives if frozenset(window.clip.attributes.items()) not in taken]
        if not negatives:
            cause = "cleaning left none" if siblings else "the data has none"
            raise Unsuitable(
                f"a binary classifier for {unit} needs other sections or machines as negatives, and {cause}"
            )
        return Examples(positives + negatives, [str(unit)] * len(positives) + [OUTLIER] * len(negatives))
