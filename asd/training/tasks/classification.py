"""Self-supervised classification of sections or attributes."""

from typing import Any, Literal

from asd.errors import AsdError, UnsuitableDataError
from asd.scorers import KNN, Cosine, LogOdds, Scorer, WindowLogOdds
from asd.training.batch import DataSummary
from asd.training.labels import Attribute, Conditions, Labelling, Sections, spans_sections
from asd.training.objectives import CrossEntropy, Objective
from asd.training.tasks.network import NetworkTask


class Classification(NetworkTask):
    """Trains a network to classify normal clips by their section, condition or attribute.

    Args:
        target: The classes: each machine's `section`, its `condition`, which is the section with all attributes, or
            the values of an `attribute`.
        attribute: The attribute to classify, whatever `target` is. Clips without it are left out.
        **kwargs: The network, the objectives and the optimiser; see `NetworkTask`.
    """

    def __init__(
        self,
        target: Literal["section", "condition", "attribute"] = "section",
        attribute: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.target, self.attribute = "attribute" if attribute else target, attribute
        super().__init__(**kwargs)

    def labelling(self) -> Labelling:
        """Label by `target`. See `NetworkTask.labelling`."""
        return {"section": Sections(), "condition": Conditions(), "attribute": Attribute(self.attribute)}[self.target]

    def default_objectives(self) -> list[Objective]:
        """Use cross-entropy. See `NetworkTask.default_objectives`."""
        return [CrossEntropy()]

    def default_scorer(self) -> Scorer:
        """Use the log-odds if a head classifies sections, or else a distance. See `NetworkTask.default_scorer`."""
        if self.target == "attribute":
            return KNN()
        if "logits" not in self.network.output_names or not spans_sections(self.network.classes):
            return Cosine()
        by_window = "window_log_odds" in self.network.output_names and self.target == "section"
        return WindowLogOdds() if by_window else LogOdds()

    def own_arguments(self) -> dict[str, Any]:
        """Store `target` and `attribute`. See `NetworkTask.own_arguments`."""
        return {"target": self.target, "attribute": self.attribute}

    def build(self, data: DataSummary) -> None:
        """Build the network, if there are classes to tell apart. See `Task.build`."""
        if not data.classes:
            raise AsdError("a classifier needs its classes: give it `classes`, or fit it with a ClipDataModule")
        if len(data.classes) < 2:
            kind = f"values of '{self.attribute}'" if self.attribute else f"{self.target}s"
            hint = "; model.target=condition classifies its attributes instead" * (self.target == "section")
            raise UnsuitableDataError(
                f"a classifier needs at least two {kind}, and the data has only {data.classes[0]}{hint}"
            )
        super().build(data)
