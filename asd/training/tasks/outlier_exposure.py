"""Binary classification of one section against pseudo-anomalies."""

from dataclasses import replace
from typing import Any

from asd.errors import AsdError
from asd.scorers import Cosine, HeadPosterior, Posterior, Scorer
from asd.training.batch import DataSummary
from asd.training.labels import OUTLIER, Labelling, OneAgainstRest, SectionsAgainstRest
from asd.training.objectives import BinaryHeads, CrossEntropy, Focal, Objective
from asd.training.tasks.network import NetworkTask


class OutlierExposure(NetworkTask):
    """The section that `--data.machine` and `--data.section` name, against its machine's others and other machines.

    With a DataLoader of your own, target 0 is normal and 1 is an outlier.

    Args:
        other_machines: The share of other machines' clips that serve as negatives, picked by their content's hash.
        clean: Drop negatives whose attributes equal those of a positive clip. A clip without attributes stays.
        shared_trunk: Give each section of `--data.machine` a binary head on one network. It cannot `clean`.
        **kwargs: The network, the objectives and the optimiser; see `NetworkTask`.
    """

    def __init__(
        self, other_machines: float = 0.1, clean: bool = False, shared_trunk: bool = False, **kwargs: Any
    ) -> None:
        if clean and shared_trunk:
            raise AsdError("a shared trunk trains all heads on the same clips, so it cannot clean their negatives")
        self.other_machines, self.clean, self.shared_trunk = other_machines, clean, shared_trunk
        super().__init__(**kwargs)

    def labelling(self) -> Labelling:
        """Label the section against the rest. See `NetworkTask.labelling`."""
        if self.shared_trunk:
            return SectionsAgainstRest(self.other_machines)
        return OneAgainstRest(self.other_machines, self.clean)

    def default_objectives(self) -> list[Objective]:
        """Use cross-entropy and focal loss. See `NetworkTask.default_objectives`."""
        return [BinaryHeads()] if self.shared_trunk else [CrossEntropy(), Focal()]

    def default_scorer(self) -> Scorer:
        """Use the posterior if a head is trained, and otherwise a distance. See `NetworkTask.default_scorer`."""
        if "logits" not in self.network.output_names:
            return Cosine()
        return HeadPosterior() if any(isinstance(own, BinaryHeads) for own in self.objectives) else Posterior()

    def own_arguments(self) -> dict[str, Any]:
        """Store the choice of negatives. See `NetworkTask.own_arguments`."""
        return {"other_machines": self.other_machines, "clean": self.clean, "shared_trunk": self.shared_trunk}

    def build(self, data: DataSummary) -> None:
        """Build a network with the data's classes, or else with two. See `Task.build`."""
        super().build(replace(data, classes=data.classes or ["normal", OUTLIER]))
