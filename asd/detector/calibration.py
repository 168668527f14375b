"""Fitting a tree's scorers, and scoring each normal window as if it had been held out."""

from dataclasses import replace

import torch
from torch import Tensor

from asd.detector.calibration_set import CalibrationSet
from asd.detector.fusion import Fusion, Leaf, Node
from asd.scorers import Neighbours

_FOLDS = 12
_MANY = 500  # recordings: one of them no longer sways the whitening, so excluding it as a neighbour is enough
_POOLED_WEIGHT = 16  # in clips: how far a band's relative spread is drawn to that of all bands
_LEAST_SPREAD = 0.01  # of the mean
_FEWEST_TO_EXCLUDE = 20
_NO_GROUPS = torch.zeros(0, dtype=torch.long)


@torch.no_grad()
def fit_tree(tree: Node, collected: CalibrationSet) -> tuple[Tensor, list[int]]:
    """Fit the tree. Returns each query's held-out score, and the groups that sound unlike all the others.

    Among enough recordings such outliers are left out of the fit, so that a faulty one does not pass for normal.
    """
    scores = _fit(tree, collected, _NO_GROUPS)[:, 0]
    outliers = _far_out(scores, collected)
    if not len(outliers) or not can_exclude(collected):
        return scores, outliers.tolist()
    if len(outliers) > 1:
        outliers = _isolated(tree, collected, outliers)
    return _fit(tree, collected, outliers)[:, 0], outliers.tolist()


def _isolated(tree: Node, collected: CalibrationSet, outliers: Tensor) -> Tensor:
    """Outliers that are near each other are a rare condition. A sample of the other recordings is enough to tell."""
    groups = collected.groups.unique()
    step = max(len(groups) // (_MANY + len(outliers)), 1)
    collected = collected.without(groups[(torch.arange(len(groups)) % step > 0) & ~torch.isin(groups, outliers)])
    together, alone = (_fit(tree, collected, excluded)[:, 0] for excluded in (_NO_GROUPS, outliers))
    keep = [_excess(together, collected, group) > 0.5 * _excess(alone, collected, group) for group in outliers]
    return outliers[torch.tensor(keep)]


def can_exclude(collected: CalibrationSet) -> bool:
    return len(collected.groups.unique()) >= _FEWEST_TO_EXCLUDE


def _excess(scores: Tensor, collected: CalibrationSet, group: Tensor) -> float:
    whole = collected.shares == 1
    return float(scores[whole & (collected.groups == group)].max() - scores[whole].median())


def _far_out(scores: Tensor, collected: CalibrationSet) -> Tensor:
    """A few groups at most, each three times further out than the rest. The target domain is known to be rare."""
    rows = collected.sampled & (collected.domains == 0)
    groups, index = collected.groups[rows].unique(return_inverse=True)
    if len(groups) < 5:
        return groups[:0]
    excess = scores[rows] - scores[rows].median()
    worst = torch.full((len(groups),), -torch.inf).scatter_reduce(0, index, excess, "amax")
    next_out = worst.topk(max(len(groups) // 50, 1 + (len(groups) >= 40)) + 1).values[-1]
    return groups[worst > max(3 * next_out, 15 * excess.abs().median())]


def _fit(node: Node, collected: CalibrationSet, excluded: Tensor) -> Tensor:
    if isinstance(node, Leaf):
        return _fit_leaf(node, collected, excluded)
    assert isinstance(node, Fusion)
    scores = []
    for index, member in enumerate(node.members):
        raw = node.unsaturated(index, _fit(member, collected, excluded))
        as_it_is = not node.standardise or (isinstance(member, Leaf) and member.scorer.standardised)
        scores.append(raw if as_it_is else _standardise(member, raw, collected, excluded))
    return node.combine(scores)


def _fit_leaf(leaf: Leaf, collected: CalibrationSet, excluded: Tensor) -> Tensor:
    """Cross-fitting: each fold of queries is scored by a scorer that was fitted without their recordings."""
    normal, queries = collected.references[leaf.network], collected.queries[leaf.network]
    reads = leaf.scorer.reads
    outputs = {name: normal.outputs[name] for name in reads} if leaf.scorer.needs_clips else {}
    normal = replace(normal, outputs=outputs, own_classes=leaf.own_classes)[~torch.isin(normal.groups, excluded)]
    groups, index = collected.groups.unique(return_inverse=True)
    if not leaf.scorer.needs_clips or not torch.isin(normal.groups, groups).any():
        leaf.scorer.fit(normal)
        return leaf({leaf.network: queries})
    if isinstance(leaf.scorer, Neighbours) and len(normal.groups.unique()) >= _MANY:
        leaf.scorer.fit(normal)
        return leaf.scorer.leaving_out(queries, (collected.groups, normal.groups))
    scores, order = [], []
    for fold in range(min(_FOLDS, len(groups))):
        left_out = groups[fold::_FOLDS]
        leaf.scorer.fit(normal[~torch.isin(normal.groups, torch.cat([left_out - 1, left_out, left_out + 1]))])
        order.append(torch.nonzero(index % _FOLDS == fold)[:, 0])
        scores.append(leaf({leaf.network: {name: queries[name][order[-1]] for name in reads}}))
    leaf.scorer.fit(normal)
    return torch.cat(scores)[torch.cat(order).argsort()]


def _standardise(node: Node, scores: Tensor, collected: CalibrationSet, excluded: Tensor) -> Tensor:
    """Store the node's mean and spread. Each query is standardised without its own recording, as a new clip is."""
    counted = (collected.sampled & ~torch.isin(collected.groups, excluded)).double()[:, None]
    values, slots = scores.double(), collected.groups + 1
    moments = torch.stack([torch.ones_like(values), values, values.square()], 1) * counted[:, None]
    by_group = moments.new_zeros(int(slots.max()) + 2, *moments.shape[1:]).index_add(0, slots, moments)
    total = moments.sum(0, keepdim=True)
    others = total - by_group[slots - 1] - by_group[slots] - by_group[slots + 1]
    node.mean, node.spread = (value[0].float() for value in _mean_and_spread(total))
    mean, spread = _mean_and_spread(torch.where(others[:, :1] >= 3, others, total))
    return ((values - mean) / spread).float()


def _mean_and_spread(moments: Tensor) -> tuple[Tensor, Tensor]:
    count, total, squares = moments.unbind(1)
    mean = total / count
    variance = ((squares - total * mean) / (count - 1).clamp(min=1)).clamp(min=0)
    size = mean.square() + 1e-30
    pooled = (variance / size).mean(1, keepdim=True) * size
    variance = (count * variance + _POOLED_WEIGHT * pooled) / (count + _POOLED_WEIGHT)
    return mean, torch.maximum(variance.sqrt(), _LEAST_SPREAD * mean.abs()).clamp(min=1e-12)
