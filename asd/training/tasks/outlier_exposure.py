"""Binary classification of one section against pseudo-anomalies."""

from dataclasses import replace
from typing import Any

from asd.scorers import Cosine, Posterior, Scorer
from asd.training.batch import DataSummary
from asd.training.labels import OUTLIER, Labelling, OneAgainstRest
from asd.training.objectives import CrossEntropy, Focal, Objective
from asd.training.tasks.network import NetworkTask


class OutlierExposure(NetworkTask):
    """The section that `--data.machine` and `--data.section` name, against its machine's others and other machines.

    With a DataLoader of your own, target 0 is normal and 1 is an outlier.

    Args:
        other_machines: The share of other machines' clips that serve as negatives, picked by their content's hash.
        clean: Drop negatives whose attributes equal those of a positive clip. A clip without attributes stays.
        **kwargs: The network, the objectives and the optimiser; see `NetworkTask`.
    """

    def __init__(self, other_machines: float = 0.1, clean: bool = False, **kwargs: Any) -> None:
        self.other_machines, self.clean = other_machines, clean
        super().__init__(**kwargs)

    def labelling(self) -> Labelling:
        """Label the section against the rest. See `NetworkTask.labelling`."""
        return OneAgainstRest(self.other_machines, self.clean)

    def default_objectives(self) -> list[Objective]:
        """Use cross-entropy and focal loss. See `NetworkTask.default_objectives`."""
        return [CrossEntropy(), Focal()]

    def default_scorer(self) -> Scorer:
        """Use the posterior if a head is trained, and otherwise a distance. See `NetworkTask.default_scorer`."""
        return Posterior() if "logits" in self.network.output_names else Cosine()

    def own_arguments(self) -> dict[str, Any]:
        """Store the choice of negatives. See `NetworkTask.own_arguments`."""
        return {"other_machines": self.other_machines, "clean": self.clean}

    def build(self, data: DataSummary) -> None:
        """Build a network with two classes. See `Task.build`."""
        super().build(replace(data, classes=data.classes or ["normal", OUTLIER]))
