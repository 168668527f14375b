"""Losses. A task adds up any of them, each times its weight."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.nn import Network, Outputs

ABSENT = -100
"""The target of an attribute that a clip does not have."""


@dataclass(frozen=True)
class Targets:
    classes: Tensor
    attributes: dict[str, Tensor]

    def __getitem__(self, rows: Tensor) -> "Targets":
        return Targets(self.classes[rows], {name: values[rows] for name, values in self.attributes.items()})


class Objective(nn.Module):
    """The network's outputs and the batch's targets to one number.

    Args:
        weight: Its weight in the task's loss.
    """

    needs_attributes: ClassVar[bool] = False
    needs_decoder: ClassVar[bool] = False

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def bind(self, network: Network) -> None:
        """Create parameters whose shape depends on the network. They are trained, and no part of a detector."""

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        raise NotImplementedError


class CrossEntropy(Objective):
    """Cross-entropy of the task's classes."""

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        return functional.cross_entropy(outputs["logits"], targets.classes)


class Focal(Objective):
    """Cross-entropy that fades for clips which are already classified well (Lin et al. 2017).

    Args:
        weight: Its weight in the task's loss.
        gamma: The power of one minus the right class's probability.
    """

    def __init__(self, weight: float = 1.0, gamma: float = 2.0) -> None:
        super().__init__(weight)
        self.gamma = gamma

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        surprise = functional.cross_entropy(outputs["logits"], targets.classes, reduction="none")
        return ((-(-surprise).expm1()).clamp(min=1e-12) ** self.gamma * surprise).mean()


class BatchHardTriplet(Objective):
    """Each clip's furthest positive against its nearest negative (Hermans et al. 2017). Use it with `PK` batches.

    Args:
        weight: Its weight in the task's loss.
        margin: By how much the negative should be further, between embeddings of unit length.
    """

    def __init__(self, weight: float = 1.0, margin: float = 0.3) -> None:
        super().__init__(weight)
        self.margin = margin

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        points = functional.normalize(outputs["embedding"])
        distances = (2 - 2 * points @ points.T).clamp(min=1e-12).sqrt()
        same = targets.classes[:, None] == targets.classes
        positive = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
        gaps = distances.masked_fill(~positive, 0).amax(1) - distances.masked_fill(same, 4).amin(1)
        usable = positive.any(1) & ~same.all(1)
        return ((gaps + self.margin).relu() * usable).sum() / usable.sum().clamp(min=1)


class AttributeHeads(Objective):
    """The mean cross-entropy of one head per attribute, each over the clips that have the attribute."""

    needs_attributes = True

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        total = outputs["embedding"].new_zeros(())
        for name, values in targets.attributes.items():
            summed = functional.cross_entropy(
                outputs[f"attribute/{name}"], values, reduction="sum", ignore_index=ABSENT
            )
            total = total + summed / (values != ABSENT).sum().clamp(min=1)
        return total / max(len(targets.attributes), 1)


class SquaredError(Objective):
    """The mean squared error of the reconstruction."""

    needs_decoder = True

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        return outputs["error"].mean()


class SubClusterAdaCos(Objective):
    """An angular softmax in which a class may have several centres (Wilkinghoff 2021). Score it by distance.

    The scale is fixed at sqrt(2) ln(centres * classes - 1). The centres are random and stay where they are.

    Args:
        weight: Its weight in the task's loss.
        centres: Centres per class.
    """

    directions: Tensor

    def __init__(self, weight: float = 1.0, centres: int = 16) -> None:
        super().__init__(weight)
        self.centres = centres

    def bind(self, network: Network) -> None:
        directions = torch.randn(len(network.classes), self.centres, network.size)
        self.register_buffer("directions", functional.normalize(directions, dim=2))

    def forward(self, outputs: Outputs, targets: Targets) -> Tensor:
        cosines = torch.einsum("bd,cnd->bcn", functional.normalize(outputs["embedding"]), self.directions)
        scale = math.sqrt(2) * math.log(cosines[0].numel() - 1)
        return functional.cross_entropy((scale * cosines).logsumexp(2), targets.classes)
