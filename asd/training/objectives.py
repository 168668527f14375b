"""Losses. A task adds up any of them, each times its weight."""

import copy
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.nn import Network, Outputs
from asd.parts import Part
from asd.training.batch import ABSENT


@dataclass(frozen=True)
class Targets:
    """The labels of a batch.

    Args:
        classes: Each clip's class as an index, of shape (batch,).
        attributes: By the attribute's name, each clip's value as an index, or `ABSENT`.
    """

    classes: Tensor
    attributes: dict[str, Tensor]

    def __getitem__(self, rows: Tensor) -> "Targets":
        return Targets(self.classes[rows], {name: values[rows] for name, values in self.attributes.items()})


class _Watched(dict[str, Tensor]):
    """Notes a look for the logits that raises no error."""

    wanted_logits = False

    def __contains__(self, name: object) -> bool:
        self.wanted_logits |= name == "logits"
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name) if name in self else default


class Objective(Part):
    """Computes one loss from the network's outputs and the batch's targets.

    Args:
        weight: Its weight in the task's loss.
    """

    reads: ClassVar[tuple[str, ...]] = ("embedding", "logits")
    """The outputs that it trains, among `embedding`, `logits`, `attributes` and `error`. No other head is built.
    A subclass that does not set this is tried on made-up outputs, to see whether it reads the logits."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def bind(self, network: Network) -> None:
        """Create the parameters whose shape depends on the network. They are trained, but not saved in a detector.

        Args:
            network: The task's network.
        """

    def trains_head(self, network: Network) -> bool:
        """Find out whether the loss reads the class logits. If none does, they would stay random.

        Args:
            network: The task's network, with a head for the classes.

        Returns:
            What `reads` says if a subclass has set it, and otherwise whether the loss fails without the logits.
        """
        if self.reads is not Objective.reads:
            return "logits" in self.reads
        classes = torch.arange(4) % len(network.classes)
        with torch.random.fork_rng(devices=[]):
            try:
                probe = copy.deepcopy(self)
                probe.bind(network)
                outputs = _Watched(embedding=torch.randn(4, network.size))
                probe(outputs, Targets(classes, dict.fromkeys(network.attributes, 0 * classes)))
            except Exception:  # the user's code may raise anything
                return True
        return outputs.wanted_logits

    def logits(self, outputs: Outputs) -> Tensor | None:
        """Classify by the objective's own parameters, for the accuracy that is logged.

        Args:
            outputs: The network's outputs.

        Returns:
            A logit for each clip and class, or None if the objective has no such parameters.
        """
        return None

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Compute the loss of a batch.

        Args:
            outputs: The network's outputs.
            targets: The batch's labels.

        Returns:
            The loss as a scalar, before `weight` is applied.
        """
        raise NotImplementedError


class CrossEntropy(Objective):
    """Cross-entropy of the task's classes.

    Args:
        weight: Its weight in the task's loss.
        label_smoothing: The share of the target that is spread over all classes. It keeps the logits from growing
            once the classes are told apart.
    """

    reads = ("logits",)

    def __init__(self, weight: float = 1.0, label_smoothing: float = 0.0) -> None:
        super().__init__(weight)
        self.label_smoothing = label_smoothing

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the mean over the batch. See `Objective.forward`."""
        return functional.cross_entropy(outputs["logits"], targets.classes, label_smoothing=self.label_smoothing)


class Focal(Objective):
    """Cross-entropy that down-weights clips which are already classified well (Lin et al. 2017).

    Args:
        weight: Its weight in the task's loss.
        gamma: The power of one minus the right class's probability.
    """

    reads = ("logits",)

    def __init__(self, weight: float = 1.0, gamma: float = 2.0) -> None:
        super().__init__(weight)
        self.gamma = gamma

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the mean over the batch. See `Objective.forward`."""
        surprise = functional.cross_entropy(outputs["logits"], targets.classes, reduction="none")
        return _focal(surprise, self.gamma).mean()


class BinaryHeads(Objective):
    """Takes each class's logit as a binary classifier of its own, with cross-entropy plus focal loss.

    Args:
        weight: Its weight in the task's loss.
        gamma: The focal loss's power.
    """

    reads = ("logits",)

    def __init__(self, weight: float = 1.0, gamma: float = 2.0) -> None:
        super().__init__(weight)
        self.gamma = gamma

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the mean over the batch and the heads. See `Objective.forward`."""
        logits = outputs["logits"]
        own = targets.classes[:, None] == torch.arange(logits.shape[1], device=logits.device)
        surprise = functional.binary_cross_entropy_with_logits(logits, own.float(), reduction="none")
        return (surprise + _focal(surprise, self.gamma)).mean()


def _focal(surprise: Tensor, gamma: float) -> Tensor:
    return (-(-surprise).expm1()).clamp(min=1e-12) ** gamma * surprise


class BatchHardTriplet(Objective):
    """Each clip's furthest positive against its nearest negative (Hermans et al. 2017). Use it with `PK` batches.

    Args:
        weight: Its weight in the task's loss.
        margin: By how much the negative should be further, between embeddings of unit length.
    """

    reads = ("embedding",)

    def __init__(self, weight: float = 1.0, margin: float = 0.3) -> None:
        super().__init__(weight)
        self.margin = margin

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Average the hinge loss over the clips that have a positive and a negative. See `Objective.forward`."""
        points = functional.normalize(outputs["embedding"])
        distances = (2 - 2 * points @ points.T).clamp(min=1e-12).sqrt()
        same = targets.classes[:, None] == targets.classes
        positive = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
        gaps = distances.masked_fill(~positive, 0).amax(1) - distances.masked_fill(same, 4).amin(1)
        usable = positive.any(1) & ~same.all(1)
        return ((gaps + self.margin).relu() * usable).sum() / usable.sum().clamp(min=1)


class AttributeHeads(Objective):
    """The mean cross-entropy of one head per attribute, each over the clips that have the attribute."""

    reads = ("attributes",)

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the mean over the attributes. See `Objective.forward`."""
        total = outputs["embedding"].new_zeros(())
        for name, values in targets.attributes.items():
            summed = functional.cross_entropy(
                outputs[f"attribute/{name}"], values, reduction="sum", ignore_index=ABSENT
            )
            total = total + summed / (values != ABSENT).sum().clamp(min=1)
        return total / max(len(targets.attributes), 1)


class SquaredError(Objective):
    """The mean squared error of the reconstruction."""

    reads = ("error",)

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the mean over the batch. See `Objective.forward`."""
        return outputs["error"].mean()


class SubClusterAdaCos(Objective):
    """An angular softmax in which a class may have several centres (Wilkinghoff 2021). Score it by distance.

    The scale is fixed at sqrt(2) ln(centres * classes - 1).

    Args:
        weight: Its weight in the task's loss.
        centres: Centres per class.
        trainable: Train the centres, which start at random.
    """

    reads = ("embedding",)

    def __init__(self, weight: float = 1.0, centres: int = 16, trainable: bool = True) -> None:
        super().__init__(weight)
        self.centres, self.trainable = centres, trainable

    def bind(self, network: Network) -> None:
        """Create the centres. See `Objective.bind`."""
        directions = torch.randn(len(network.classes), self.centres, network.size)
        self.directions = nn.Parameter(functional.normalize(directions, dim=2), self.trainable)

    def logits(self, outputs: Outputs) -> Tensor:
        """Give each class the log-sum-exp of its centres' scaled cosines. See `Objective.logits`."""
        points, centres = functional.normalize(outputs["embedding"]), functional.normalize(self.directions, dim=2)
        cosines = torch.einsum("bd,cnd->bcn", points, centres)
        return (math.sqrt(2) * math.log(max(cosines[0].numel() - 1, 2)) * cosines).logsumexp(2)

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the cross-entropy of those logits. See `Objective.forward`."""
        return functional.cross_entropy(self.logits(outputs), targets.classes)


class ArcFace(Objective):
    """An angular softmax with a margin added to the angle to a clip's own class (Deng et al. 2019). Score by distance.

    Args:
        weight: Its weight in the task's loss.
        margin: The margin in radians.
        scale: The factor from cosines to logits.
    """

    reads = ("embedding",)

    def __init__(self, weight: float = 1.0, margin: float = 0.5, scale: float = 30.0) -> None:
        super().__init__(weight)
        self.margin, self.scale = margin, scale

    def bind(self, network: Network) -> None:
        """Create one centre for each class. See `Objective.bind`."""
        self.centres = nn.Parameter(functional.normalize(torch.randn(len(network.classes), network.size)))

    def logits(self, outputs: Outputs) -> Tensor:
        """Give the scaled cosines, without the margin. See `Objective.logits`."""
        return self.scale * functional.normalize(outputs["embedding"]) @ functional.normalize(self.centres).T

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        """Take the cross-entropy with the margin. See `Objective.forward`."""
        logits, own = self.logits(outputs), targets.classes[:, None]
        cosine = (logits.gather(1, own) / self.scale).clamp(-1 + 1e-6, 1 - 1e-6)
        angle = cosine.acos() + self.margin
        # Beyond half a turn the cosine would rise again, so there a constant is subtracted instead.
        lowered = torch.where(angle <= math.pi, angle.cos(), cosine - self.margin * math.sin(self.margin))
        return functional.cross_entropy(logits.scatter(1, own, self.scale * lowered), targets.classes)
