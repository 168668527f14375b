"""Scorers that change the references of another scorer, so that the target domain's few clips count for more."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from asd.errors import AsdError
from asd.scorers.base import References, Scorer
from asd.scorers.neighbours import Cosine


class _Resampling(Scorer):
    def __init__(self, scorer: Scorer | None, seed: int) -> None:
        super().__init__()
        self.scorer, self.seed = scorer or Cosine(), seed
        if len(self.scorer.reads) != 1 or not self.scorer.needs_clips:
            raise AsdError(f"{type(self).__name__} needs a scorer that is fitted on one output of the normal clips")
        self.reads, self.logarithmic = self.scorer.reads, self.scorer.logarithmic

    def fit(self, normal: References) -> None:
        """Fit the inner scorer on the resampled references. See `Scorer.fit`."""
        output = normal.outputs[self.reads[0]]
        by_angle = any(getattr(part, "metric", None) == "cosine" for part in self.scorer.modules())
        points = functional.normalize(output.flatten(1)) if by_angle else output.flatten(1)
        points, rows = self._resampled(points, normal.domains == 1)
        self.scorer.fit(replace(normal[rows], outputs={self.reads[0]: points.view(-1, *output.shape[1:])}))

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Give the inner scorer's scores. See `Scorer.forward`."""
        return self.scorer(outputs)

    def _resampled(self, points: Tensor, is_target: Tensor) -> tuple[Tensor, Tensor]:
        """Give the new references, and for each the old row whose take and domain it gets."""
        raise NotImplementedError


class SMOTE(_Resampling):
    """Adds references at random places between neighbouring clips of the target domain (Chawla et al. 2002).

    With fewer than two clips of that domain, the references stay as they are.

    Args:
        scorer: The scorer that gets the references. By default it is `Cosine`.
        ratio: The target domain is filled up to this share of the source domain's references.
        k: A new point lies between a clip and one of its `k` nearest neighbours.
        seed: Decides the places.
    """

    def __init__(self, scorer: Scorer | None = None, ratio: float = 0.2, k: int = 2, seed: int = 0) -> None:
        super().__init__(scorer, seed)
        if ratio < 0 or k < 1:
            raise AsdError("SMOTE needs a ratio of at least 0 and a k of at least 1")
        self.ratio, self.k = ratio, k

    def _resampled(self, points: Tensor, is_target: Tensor) -> tuple[Tensor, Tensor]:
        rows, target = torch.arange(len(points)), torch.nonzero(is_target)[:, 0]
        missing = round(self.ratio * (len(points) - len(target))) - len(target)
        if len(target) < 2 or missing < 1:
            return points, rows
        distances = torch.cdist(points[target], points[target]).fill_diagonal_(torch.inf)
        nearest = distances.topk(min(self.k, len(target) - 1), largest=False).indices
        generator = torch.Generator().manual_seed(self.seed)
        first, choice = (torch.randint(size, (missing,), generator=generator) for size in nearest.shape)
        way = torch.rand(missing, 1, generator=generator)
        added = points[target[first]].lerp(points[target[nearest[first, choice]]], way)
        return torch.cat([points, added]), torch.cat([rows, target[first]])


class KMeans(_Resampling):
    """Replaces the source domain's references by their k-means centres, and keeps those of the target domain.

    Args:
        scorer: The scorer that gets the references. By default it is `Cosine`.
        centres: The number of centres. With no more clips than this, the references stay as they are.
        seed: Decides where the centres start.
    """

    def __init__(self, scorer: Scorer | None = None, centres: int = 16, seed: int = 0) -> None:
        super().__init__(scorer, seed)
        if centres < 1:
            raise AsdError("KMeans needs at least one centre")
        self.centres = centres

    def _resampled(self, points: Tensor, is_target: Tensor) -> tuple[Tensor, Tensor]:
        from sklearn import cluster  # slow to import, and scoring does not need it

        source, target = torch.nonzero(~is_target)[:, 0], torch.nonzero(is_target)[:, 0]
        if len(source) <= self.centres:
            return points, torch.arange(len(points))
        clusters = cluster.KMeans(self.centres, random_state=self.seed).fit(points[source].numpy())
        centres = torch.from_numpy(clusters.cluster_centers_)
        nearest = source[torch.cdist(centres, points[source]).argmin(1)]
        return torch.cat([centres, points[target]]), torch.cat([nearest, target])
