"""Scores from the distance to the nearest normal clips."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from asd.errors import AsdError
from asd.scorers import search
from asd.scorers.base import References, Scorer

_WIDEST_WHITENING = 1024


class Neighbours(Scorer):
    """Distance to the nearest normal clips, for any embedding.

    Args:
        output: The network's output to compare.
        metric: `euclidean`, `rms` (Euclidean per dimension) or `cosine` (one minus the cosine).
        k: The number of neighbours.
        reduce: Take their `mean` distance, or the `last` one's.
        bands: Cut the vector into this many equal parts, of which each finds its own neighbours and gives a score.
            `None` takes the output's own bands, if it has the shape (batch, bands, size).
        density: Divide each distance by this power of the neighbour's own neighbour distance, so that a rare
            condition counts like a common one. 0 is off, and 1 can ruin the common condition.
        whitening: Discount the directions in which normal clips vary. 0 is off, and 1 adds their covariance to the
            identity at equal weight.
        floor: Added to every distance, so that perfectly steady training clips do not make tiny differences score high.
        tolerance: Discount the directions in which the recipe's harmless changes move a clip, as `whitening` does.
        log: Give the distance's logarithm. Its spread is alike in all bands, and its tail is short.
    """

    centre: Tensor
    transform: Tensor
    references: Tensor
    lengths: Tensor
    scales: Tensor

    def __init__(
        self,
        output: str = "embedding",
        metric: Literal["euclidean", "rms", "cosine"] = "euclidean",
        k: int = 1,
        reduce: Literal["mean", "last"] = "mean",
        bands: int | None = 1,
        density: float = 0.0,
        whitening: float = 0.0,
        floor: float = 0.0,
        tolerance: float = 0.0,
        log: bool = False,
    ) -> None:
        super().__init__()
        if k < 1 or (bands is not None and bands < 1) or min(density, whitening, floor, tolerance) < 0:
            raise AsdError("Neighbours needs k and bands of at least 1, and no negative setting")
        self.reads = (output,)
        self.metric, self.k, self.reduce, self.bands = metric, k, reduce, bands
        self.density, self.whitening, self.floor = density, whitening, floor
        self.tolerance, self.logarithmic = tolerance, log
        self.learned("centre", "transform", "references", "lengths", "scales")

    def fit(self, normal: References) -> None:
        """Store the references, with their whitening and density scales. See `Scorer.fit`."""
        vectors = self._banded(normal.outputs)
        self.centre = vectors.mean(1, keepdim=True)  # distances by matrix product are only exact near the origin
        if self.whitening or self.tolerance:
            changes = normal.changes if self.tolerance and any(map(len, normal.changes.values())) else None
            self.transform = self._whitener(vectors - self.centre, self._banded(changes, False) if changes else None)
        self.references = self._project(vectors).contiguous()
        self.lengths = self.references.square().sum(2)
        self.scales = torch.ones_like(self.lengths)
        groups = normal.groups
        # A reference's spacing is its distance to another take. Without one it is unknown, and counts as the usual one.
        known = (groups - groups.min() > 1) | (groups.max() - groups > 1)
        if self.density and known.any():
            spacing = self._nearest(self.references, 1, (groups, groups), False)[:, known, 0] + 1e-12
            self.scales[:, known] = (spacing / spacing.mean(1, keepdim=True)) ** -self.density

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Compute the distances, of shape (batch, bands). See `Scorer.forward`."""
        return self.leaving_out(outputs)

    def leaving_out(
        self, outputs: dict[str, Tensor], groups: tuple[Tensor, Tensor] | None = None, skip: int = 0
    ) -> Tensor:
        """Score clips that are among the references.

        Args:
            outputs: The network's outputs for the clips.
            groups: The groups of the clips and of the references. No clip gets a neighbour of its own group.
            skip: Pass over this many nearest neighbours.

        Returns:
            A score for each clip and band.
        """
        queries = self._project(self._banded(outputs))
        nearest = self._nearest(queries, self.k + skip, groups, self.density > 0)
        distances = (nearest.mean(2) if self.reduce == "mean" else nearest[..., -1]).T
        return (distances + 1e-12).log() if self.logarithmic else distances

    def nearest_normal(self, outputs: dict[str, Tensor]) -> Tensor:
        """Give what the output is compared with: in each band, the mean of the neighbours that its score comes from.

        Args:
            outputs: The network's outputs for some clips.

        Returns:
            Values in the shape and the unit of the output. Under the cosine metric each band has a length of about 1.
        """
        band, found = self._found(self._project(self._banded(outputs)), self.k, None, self.density > 0)
        vectors = self.references[band, found].mean(2)
        if self.whitening or self.tolerance:
            vectors = torch.linalg.solve_triangular(self.transform, vectors, upper=True, left=False)
        return (vectors + self.centre).transpose(0, 1).reshape(outputs[self.reads[0]].shape)

    def _banded(self, outputs: dict[str, Tensor], unit_length: bool = True) -> Tensor:
        """Split the output into vectors of shape (bands, clips, dimensions)."""
        output = outputs[self.reads[0]]
        vectors, bands = output.flatten(1), self.bands or (output.shape[1] if output.ndim == 3 else 1)
        if vectors.shape[1] % bands:
            raise AsdError(f"'{self.reads[0]}' has {vectors.shape[1]} values, which do not make {bands} bands")
        vectors = vectors.unflatten(1, (bands, -1)).transpose(0, 1)
        return functional.normalize(vectors, dim=2) if self.metric == "cosine" and unit_length else vectors

    def _project(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) @ self.transform if self.whitening or self.tolerance else vectors - self.centre

    def _whitener(self, centred: Tensor, changes: Tensor | None) -> Tensor:
        if centred.shape[2] > _WIDEST_WHITENING:
            raise AsdError(f"whitening takes at most {_WIDEST_WHITENING} dimensions per band; raise `bands`")
        covariance = (centred.mT @ centred).double() / centred.shape[1]
        variance = covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + self.floor**2 + 1e-30
        identity = torch.eye(centred.shape[2], dtype=torch.float64, device=centred.device)
        discounted = self.whitening * covariance
        if changes is not None:
            discounted += self.tolerance * (changes.mT @ changes).double() / changes.shape[1]
        lower = torch.linalg.cholesky(discounted / variance + identity)
        return torch.linalg.solve_triangular(lower, identity, upper=False).mT.float().contiguous()

    def _distance(self, squares: Tensor) -> Tensor:
        """Convert squared Euclidean distances, which are overwritten, to the metric."""
        if self.metric == "cosine":
            return squares.div_(2)
        return (squares.div_(self.references.shape[2]) if self.metric == "rms" else squares).sqrt_()

    def _scaled_distance(self, squares: Tensor, bands: slice) -> Tensor:
        return self._distance(squares).add_(self.floor).mul_(self.scales[bands, None])

    def _found(
        self, queries: Tensor, k: int, groups: tuple[Tensor, Tensor] | None, scaled: bool
    ) -> tuple[Tensor, Tensor]:
        """Find k neighbours by matrix products, and give the band and the row of the last `self.k`."""
        bands, count = self.lengths.shape
        cost = self._scaled_distance if scaled else None
        found = search.nearest(queries.detach(), self.references, self.lengths, min(k, count), cost, groups)
        return torch.arange(bands, device=found.device)[:, None, None], found[..., -self.k :]

    def _nearest(self, queries: Tensor, k: int, groups: tuple[Tensor, Tensor] | None, scaled: bool) -> Tensor:
        """Compute the exact distances of those neighbours by subtraction. They have a gradient."""
        band, found = self._found(queries, k, groups, scaled)
        squares = (queries[:, :, None] - self.references[band, found]).square().sum(3)
        return (self._distance(squares) + self.floor) * self.scales[band, found]


class Cosine(Neighbours):
    """Cosine distance to the nearest normal clip, or the mean of the nearest `k`.

    Args:
        k: The number of neighbours.
        bands: As in `Neighbours`.
        density: As in `Neighbours`.
    """

    def __init__(self, k: int = 1, bands: int | None = 1, density: float = 0.0) -> None:
        super().__init__(metric="cosine", k=k, bands=bands, density=density)


class KNN(Neighbours):
    """PyOD's KNN with its defaults, in torch: the Euclidean distance to the fifth nearest normal clip.

    Args:
        k: Which neighbour.
    """

    def __init__(self, k: int = 5) -> None:
        super().__init__(k=k, reduce="last")
