"""The tree that turns networks' outputs into one score: scorers at the leaves, fusions above them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from asd.errors import unknown
from asd.nn import Outputs
from asd.parts import describe, rebuild
from asd.scorers import Scorer

Heard = Mapping[str, Outputs]
"""Each network's outputs, by the network's name."""

Method = Literal["mean", "soft_max"]


class Node(nn.Module):
    """Gives scores of shape (batch, bands); most have one band. `mean` and `spread` are those of normal clips."""

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.register_buffer("mean", torch.zeros(1))
        self.register_buffer("spread", torch.ones(1))

    def leaves(self) -> Iterator["Leaf"]:
        return (node for node in self.modules() if isinstance(node, Leaf))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        self.mean, self.spread = (torch.empty_like(state_dict[prefix + name]) for name in ("mean", "spread"))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class Leaf(Node):
    """A scorer on one network. `own_classes` are the logits that stand for the machine and section."""

    def __init__(self, name: str, network: str, scorer: Scorer, own_classes: Sequence[int] = ()) -> None:
        super().__init__(name)
        self.network, self.scorer, self.own_classes = network, scorer, list(own_classes)

    def forward(self, heard: Heard) -> Tensor:
        scores = self.scorer(heard[self.network])
        return scores[:, None] if scores.ndim == 1 else scores


class Fusion(Node):
    """A weighted mean of its members, or a soft maximum, which lets the one that hears a fault decide."""

    def __init__(
        self,
        name: str,
        members: Sequence[Node],
        weights: Sequence[float] | None = None,
        method: Method = "mean",
        standardise: bool = False,
    ) -> None:
        super().__init__(name)
        if method not in ("mean", "soft_max"):
            raise unknown("fusion method", method, ("mean", "soft_max"))
        self.members: Sequence[Node] = nn.ModuleList(members)  # type: ignore[assignment]
        self.weights, self.method, self.standardise = list(weights or [1.0] * len(members)), method, standardise

    def forward(self, heard: Heard) -> Tensor:
        return self.combine(self.member_scores(heard))

    def member_scores(self, heard: Heard) -> list[Tensor]:
        return [(member(heard) - member.mean) / member.spread for member in self.members]

    def terms(self, scores: Sequence[Tensor]) -> Tensor:
        """What each member adds, (batch, members): to the mean, or under the soft maximum."""
        weighted = [weight * score for weight, score in zip(self.weights, scores, strict=True)]
        if self.method == "mean":
            return torch.stack([score.mean(1) for score in weighted], 1) / sum(self.weights)
        return torch.stack([_log_sum_exp(score) - math.log(score.shape[1]) for score in weighted], 1)

    def combine(self, scores: Sequence[Tensor]) -> Tensor:
        terms = self.terms(scores)
        return (terms.sum(1) if self.method == "mean" else _log_sum_exp(terms))[:, None]


def _log_sum_exp(scores: Tensor) -> Tensor:
    top = scores.amax(1, keepdim=True)
    return top[:, 0] + (scores - top).exp().sum(1).log()


def describe_tree(node: Node) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return {
            "name": node.name,
            "network": node.network,
            "scorer": describe(node.scorer),
            "own_classes": node.own_classes,
        }
    assert isinstance(node, Fusion)
    settings = {"weights": node.weights, "method": node.method, "standardise": node.standardise}
    return {"name": node.name, **settings, "members": [describe_tree(member) for member in node.members]}


def rebuild_tree(description: dict[str, Any]) -> Node:
    if "scorer" in description:
        return Leaf(**description | {"scorer": rebuild(description["scorer"])})
    members = [rebuild_tree(member) for member in description["members"]]
    return Fusion(
        description["name"], members, description["weights"], description["method"], description["standardise"]
    )
