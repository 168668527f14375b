"""The tree that turns networks' outputs into one score: scorers at the leaves, fusions above them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from asd.errors import unknown
from asd.nn import Outputs
from asd.parts import Description, describe, rebuild
from asd.scorers import Scorer
from asd.scorers.base import resize_buffers

NetworkOutputs = Mapping[str, Outputs]
"""Each network's outputs, by the network's name."""

Method = Literal["mean", "soft_max"]


class Node(nn.Module):
    """A scorer or a fusion in the tree. It gives scores of shape (batch, subsets, bands).

    Its `mean` and `spread` are those of normal clips' scores, by which the fusion above it standardises them.

    Args:
        name: The node's name.
    """

    mean: Tensor
    spread: Tensor
    is_probability: bool

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.register_buffer("mean", torch.zeros(1))
        self.register_buffer("spread", torch.ones(1))
        self.register_load_state_dict_pre_hook(resize_buffers)

    def leaves(self) -> Iterator["Leaf"]:
        """Walk the tree.

        Returns:
            The leaves at or below this node.
        """
        return (node for node in self.modules() if isinstance(node, Leaf))


class Leaf(Node):
    """A scorer on one network.

    Args:
        name: The node's name.
        network: The network's name.
        scorer: The scorer.
        own_classes: The logits that stand for the machine and section.
        subsets: Whether the network's outputs have a dimension of subsets; see `Extractor.omitted`.
    """

    def __init__(
        self, name: str, network: str, scorer: Scorer, own_classes: Sequence[int] = (), subsets: bool = False
    ) -> None:
        super().__init__(name)
        self.network, self.scorer, self.own_classes, self.subsets = network, scorer, list(own_classes), subsets
        self.is_probability = scorer.is_probability

    def forward(self, outputs: NetworkOutputs) -> Tensor:
        """Score a batch.

        Args:
            outputs: Each network's outputs.

        Returns:
            Scores of shape (batch, subsets, bands).
        """
        return self.scored(outputs[self.network], self.scorer)

    def subsets_in(self, outputs: Outputs) -> int:
        """Count the subsets.

        Args:
            outputs: The leaf's network's outputs.

        Returns:
            How many each window has.
        """
        return outputs[self.scorer.reads[0]].shape[1] if self.subsets else 1

    def scored(self, outputs: Outputs, score: Callable[[Outputs], Tensor]) -> Tensor:
        """Score each subset as a clip of its own.

        Args:
            outputs: The leaf's network's outputs.
            score: The scorer, or one of its methods.

        Returns:
            Scores of shape (batch, subsets, bands).
        """
        scores = score({name: outputs[name].flatten(0, 1) for name in self.scorer.reads} if self.subsets else outputs)
        return (scores[:, None] if scores.ndim == 1 else scores).unflatten(0, (-1, self.subsets_in(outputs)))


class Fusion(Node):
    """A weighted mean of its members' scores, or their log-sum-exp, under which one high member is enough.

    Args:
        name: The node's name.
        members: The nodes that are fused.
        weights: One for each member. By default they are equal.
        method: `mean`, or `soft_max` for the log-sum-exp.
        standardise: Have calibration measure each member's mean and spread on normal clips.
        log_odds: For each member, whether its scores are turned into log-odds first. By default this is done to
            probabilities if `standardise` is set.
    """

    def __init__(
        self,
        name: str,
        members: Sequence[Node],
        weights: Sequence[float] | None = None,
        method: Method = "mean",
        standardise: bool = False,
        log_odds: Sequence[bool] | None = None,
    ) -> None:
        super().__init__(name)
        if method not in ("mean", "soft_max"):
            raise unknown("fusion method", method, ("mean", "soft_max"))
        self.members: Sequence[Node] = nn.ModuleList(members)  # type: ignore[assignment]
        self.weights, self.method, self.standardise = list(weights or [1.0] * len(members)), method, standardise
        self.log_odds = list(log_odds or [standardise and member.is_probability for member in members])
        self.is_probability = method == "mean" and not standardise and all(m.is_probability for m in members)

    def forward(self, outputs: NetworkOutputs) -> Tensor:
        """Score a batch.

        Args:
            outputs: Each network's outputs.

        Returns:
            Scores of shape (batch, subsets, 1).
        """
        return self.combine(self.member_scores(outputs))

    def member_scores(self, outputs: NetworkOutputs) -> list[Tensor]:
        """Score a batch with each member.

        Args:
            outputs: Each network's outputs.

        Returns:
            Each member's scores less its `mean` and divided by its `spread`, of shape (batch, subsets, bands).
        """
        scores = [self.unsaturated(index, member(outputs)) for index, member in enumerate(self.members)]
        return [(score - member.mean) / member.spread for score, member in zip(scores, self.members, strict=True)]

    def unsaturated(self, index: int, scores: Tensor) -> Tensor:
        """Turn a member's probabilities into log-odds, since normal clips' probabilities have almost no spread.

        Args:
            index: The member's place.
            scores: Its scores.

        Returns:
            The log-odds if `log_odds` says so for this member, and otherwise the scores as they are.
        """
        if not self.log_odds[index]:
            return scores
        return (scores + 1e-30).log() - (1.001 - scores).log()  # float32 cannot resolve probabilities nearer to 1

    def terms(self, scores: Sequence[Tensor]) -> Tensor:
        """Weight the members' scores.

        Args:
            scores: What `member_scores` gave.

        Returns:
            What each member adds to the mean or under the soft maximum, of shape (batch, subsets, members).
        """
        weighted = [weight * score for weight, score in zip(self.weights, scores, strict=True)]
        if self.method == "mean":
            terms = [score.mean(2) / sum(self.weights) for score in weighted]
        else:
            terms = [_log_sum_exp(score) - math.log(score.shape[2]) for score in weighted]
        return torch.stack(torch.broadcast_tensors(*terms), 2)

    def combine(self, scores: Sequence[Tensor]) -> Tensor:
        """Fuse the members' scores.

        Args:
            scores: What `member_scores` gave.

        Returns:
            Scores of shape (batch, subsets, 1).
        """
        terms = self.terms(scores)
        return (terms.sum(2) if self.method == "mean" else _log_sum_exp(terms))[..., None]


def lasting_and_passing(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Reduce the subsets.

    Args:
        scores: A tree's scores, of shape (batch, subsets).

    Returns:
        The lowest score with a stretch left out, and the whole window's. Without subsets the two are the same.
    """
    return (scores[:, 1:] if scores.shape[1] > 1 else scores).amin(1), scores[:, 0]


def joined(name: str, nodes: Sequence[Node], weights: Sequence[float] | None = None, **settings: Any) -> Node:
    """Fuse nodes, unless there is only one.

    Args:
        name: The result's name.
        nodes: At least one node.
        weights: One for each node. By default they are equal.
        **settings: The `method` and `standardise` of a `Fusion`.

    Returns:
        The fusion, or the only node under the new name.
    """
    if len(nodes) > 1:
        return Fusion(name, nodes, weights, **settings)
    nodes[0].name = name
    return nodes[0]


def snapshot_mean(name: str, networks: Iterable[str], scorer: Description, own_classes: Sequence[int]) -> Node:
    """Average one kind of scorer over the snapshots of a fit.

    Args:
        name: The result's name.
        networks: The snapshots' names.
        scorer: The scorer, of which each snapshot gets its own.
        own_classes: The logits that stand for the section.

    Returns:
        The node that gives the mean score.
    """
    return joined(name, [Leaf(network, network, rebuild(scorer), own_classes) for network in networks])


def rooted(node: Node) -> Fusion:
    """Make a tree that gives one number per window, even if its only scorer gives one per band.

    Args:
        node: The top of the tree.

    Returns:
        The node, or a fusion with it as the only member.
    """
    return node if isinstance(node, Fusion) else Fusion(node.name, [node])


def _log_sum_exp(scores: Tensor) -> Tensor:
    top = scores.amax(2, keepdim=True)
    return top[..., 0] + (scores - top).exp().sum(2).log()


def describe_tree(node: Node) -> dict[str, Any]:
    """Describe a tree for saving. What was fitted is not included; that is in its `state_dict`.

    Args:
        node: The root of the tree.

    Returns:
        Its structure and settings, as JSON values.
    """
    if isinstance(node, Leaf):
        return {
            "name": node.name,
            "network": node.network,
            "scorer": describe(node.scorer),
            "own_classes": node.own_classes,
            "subsets": node.subsets,
        }
    assert isinstance(node, Fusion)
    settings = {
        "weights": node.weights,
        "method": node.method,
        "standardise": node.standardise,
        "log_odds": node.log_odds,
    }
    return {"name": node.name, **settings, "members": [describe_tree(member) for member in node.members]}


def rebuild_tree(description: dict[str, Any]) -> Node:
    """Build a tree from its description.

    Args:
        description: What `describe_tree` gave.

    Returns:
        The root of the tree, which is not fitted yet.
    """
    if "scorer" in description:
        return Leaf(**description | {"scorer": rebuild(description["scorer"])})
    members = [rebuild_tree(member) for member in description["members"]]
    log_odds = description.get("log_odds", [False] * len(members))  # format 1 standardised probabilities as they are
    return Fusion(
        description["name"],
        members,
        description["weights"],
        description["method"],
        description["standardise"],
        log_odds,
    )
