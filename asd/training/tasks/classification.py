"""Self-supervised classification of sections or attributes."""

from collections.abc import Sequence
from typing import Any, Literal

from asd.errors import Unsuitable, unknown
from asd.recordings import Window
from asd.scorers import KNN, LogOdds, Scorer
from asd.training.examples import Examples, Scope, condition
from asd.training.objectives import CrossEntropy, Objective
from asd.training.tasks.scoring import ScoringTask


class Classification(ScoringTask):
    """Learns to tell normal clips apart, and so what is typical of each kind.

    Args:
        target: The classes: each machine's `section`, or its `condition`, which is the section with all attributes.
        attribute: Classify the values of this attribute instead. Clips without it are left out.
    """

    def __init__(
        self, target: Literal["section", "condition"] = "section", attribute: str | None = None, **kwargs: Any
    ) -> None:
        self.target, self.attribute = target, attribute
        super().__init__(**kwargs)

    def default_objectives(self) -> list[Objective]:
        return [CrossEntropy()]

    def default_scorer(self) -> Scorer:
        return KNN() if self.attribute else LogOdds()

    def choose_examples(self, windows: Sequence[Window], scope: Scope) -> Examples:
        if self.attribute:
            having = [window for window in windows if self.attribute in window.clip.attributes]
            if not having:
                raise unknown("attribute", self.attribute, (name for w in windows for name in w.clip.attributes))
            examples = Examples(having, [window.clip.attributes[self.attribute] for window in having])
        else:
            by_section = self.target == "section"
            examples = Examples(windows, [str(w.clip.unit) if by_section else condition(w.clip) for w in windows])
        if len(examples.classes) < 2:
            kind = f"values of '{self.attribute}'" if self.attribute else f"{self.target}s"
            raise Unsuitable(f"a classifier needs at least two {kind}, and the data has only {examples.classes[0]}")
        return examples
