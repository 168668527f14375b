"""Reconstruction of normal sound."""

from asd.scorers import Cosine, ReconstructionError, Scorer
from asd.training.labels import Conditions, Labelling
from asd.training.objectives import Objective, SquaredError
from asd.training.tasks.network import NetworkTask


class Reconstruction(NetworkTask):
    """Learns to reconstruct normal features. Its classes, which a sampler may balance, are the attribute combinations.

    Its arguments are those of `NetworkTask`.
    """

    def labelling(self) -> Labelling:
        """Label by condition. See `NetworkTask.labelling`."""
        return Conditions()

    def default_objectives(self) -> list[Objective]:
        """Use the squared error. See `NetworkTask.default_objectives`."""
        return [SquaredError()]

    def default_scorer(self) -> Scorer:
        """Use the error if it is trained, and otherwise a distance. See `NetworkTask.default_scorer`."""
        return ReconstructionError() if "error" in self.network.output_names else Cosine()
