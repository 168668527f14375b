"""Fitting a tree's scorers and fusions, and scoring each query with its own take held out."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asd.detector.calibration_set import CalibrationSet
from asd.detector.fusion import Fusion, Leaf, Node
from asd.detector.perturbations import Kind
from asd.detector.threads import side_by_side
from asd.scorers import Neighbours, References

_FOLDS = 12
_MANY = 500  # groups: one of them hardly affects the whitening, so excluding it as a neighbour is enough
_POOLED_WEIGHT = 16  # in clips: how far a band's spread is shrunk towards that of all bands
_LEAST_SPREAD = 0.01  # of the mean, or in the logarithm
_HARMLESS_SHARE, _HARMLESS_DEVIATIONS = 0.95, 1.5  # in each band, this share of harmless copies stays below this


@dataclass(frozen=True)
class CrossFit:
    """One pass over a tree.

    Args:
        collected: The references and queries.
        excluded: The windows that serve neither as references nor for statistics.
        skip: Look for outliers. Each query's this many nearest references are passed over, so that outliers that are
            alike do not hide each other, and the statistics are medians.
        keep_statistics: Leave the fusions' means and spreads as they are.
    """

    collected: CalibrationSet
    excluded: Tensor
    skip: int = 0
    keep_statistics: bool = False

    @torch.no_grad()
    def scores(self, tree: Fusion) -> Tensor:
        """Fit the tree in place.

        Args:
            tree: The scorers and fusions.

        Returns:
            The queries' held-out scores, of shape (queries, subsets).
        """
        return self._fit(tree)[..., 0]

    def _fit(self, node: Node) -> Tensor:
        if isinstance(node, Leaf):
            return self._fit_leaf(node)
        assert isinstance(node, Fusion)
        searching = [own for own in node.members if isinstance(own, Leaf) and isinstance(own.scorer, Neighbours)]
        found = dict(zip(searching, side_by_side(self._fit_leaf, searching, torch.device("cpu")), strict=True))
        scores = []
        for index, member in enumerate(node.members):
            raw = node.unsaturated(index, found[member] if member in found else self._fit(member))
            scorer = member.scorer if isinstance(member, Leaf) else None
            if node.standardise and not self.keep_statistics and not (scorer and scorer.standardised):
                self._measure(member, raw, node.log_odds[index] or bool(scorer and scorer.logarithmic))
            scores.append((raw - member.mean) / member.spread)
        return node.combine(scores)

    @torch.no_grad()
    def _fit_leaf(self, leaf: Leaf) -> Tensor:
        """Each fold of queries is scored by a scorer that was fitted without their groups."""
        collected, scorer = self.collected, leaf.scorer
        queries = {name: collected.queries[leaf.network][name] for name in scorer.reads}
        normal = collected.references[leaf.network]
        outputs = {name: normal.outputs[name] for name in scorer.reads} if scorer.needs_clips else {}
        normal = replace(normal, outputs=outputs, own_classes=leaf.own_classes)[
            ~torch.isin(normal.windows, self.excluded)
        ]
        changes, change_groups = self._changes(leaf, queries)
        groups, index = collected.groups.unique(return_inverse=True)

        def fit_without(left_out: Tensor) -> None:
            near = torch.cat([left_out - 1, left_out, left_out + 1])
            kept: References = normal[~torch.isin(normal.groups, near)]
            kept = kept if len(kept.groups) else normal
            scorer.fit(
                replace(kept, changes={name: own[~torch.isin(change_groups, near)] for name, own in changes.items()})
            )

        if not scorer.needs_clips or not torch.isin(normal.groups, groups).any():
            fit_without(groups[:0])
            return leaf({leaf.network: queries})
        if isinstance(scorer, Neighbours) and (self.skip or len(normal.groups.unique()) >= _MANY):
            fit_without(groups[:0])
            own = collected.groups.repeat_interleave(leaf.subsets_in(queries))
            return leaf.scored(queries, lambda rows: scorer.leaving_out(rows, (own, normal.groups), self.skip))
        scores, order = [], []
        for fold in range(min(_FOLDS, len(groups))):
            fit_without(groups[fold::_FOLDS])
            order.append(torch.nonzero(index % _FOLDS == fold)[:, 0])
            scores.append(leaf({leaf.network: {name: value[order[-1]] for name, value in queries.items()}}))
        fit_without(groups[:0])
        return torch.cat(scores)[torch.cat(order).argsort()]

    def _changes(self, leaf: Leaf, queries: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """Give the difference that each harmless change made to its window's outputs, and those windows' groups."""
        collected = self.collected
        copies = torch.nonzero((collected.kinds == Kind.HARMLESS) & collected.sampled(self.excluded))[:, 0]
        origins = ((collected.windows[copies, None] == collected.windows) & collected.unchanged).byte().argmax(1)
        whole = {name: value[:, 0] if leaf.subsets else value for name, value in queries.items()}
        return {name: value[copies] - value[origins] for name, value in whole.items()}, collected.groups[copies]

    def _measure(self, node: Node, scores: Tensor, logarithmic: bool) -> None:
        """Store the node's mean and spread. The mean is raised in bands where harmless copies score high."""
        sampled = self.collected.sampled(self.excluded)
        parts = (scores[:, 1:] if scores.shape[1] > 1 else scores).double()
        normal = parts[sampled & self.collected.unchanged]
        count, values = len(normal), normal.flatten(0, 1)
        mean = values.median(0).values if self.skip else values.mean(0)
        if self.skip:
            variance = (1.4826 * (values - mean).abs().median(0).values).square()
        else:
            variance = (values - mean).square().sum(0) / max(len(values) - 1, 1)
        size = torch.ones_like(mean) if logarithmic else mean.square() + 1e-30
        variance = (count * variance + _POOLED_WEIGHT * (variance / size).mean() * size) / (count + _POOLED_WEIGHT)
        spread = torch.maximum(variance.sqrt(), _LEAST_SPREAD * size.sqrt()).clamp(min=1e-12)
        harmless = parts[sampled & (self.collected.kinds == Kind.HARMLESS)]
        if len(harmless) and not self.skip:
            mean = torch.maximum(mean, harmless.amin(1).quantile(_HARMLESS_SHARE, 0) - _HARMLESS_DEVIATIONS * spread)
        node.mean, node.spread = mean.float(), spread.float()
