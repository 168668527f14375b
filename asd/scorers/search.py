"""Exact nearest neighbours among many references, as matrix products on blocks that fit a CPU's cache."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 1 << 21
"""Distances held at once."""

_LANES = 32
_FAR = 1e35


def nearest(
    queries: Tensor,
    references: Tensor,
    k: int,
    scales: Tensor | None,
    floor: float,
    groups: tuple[Tensor, Tensor] | None,
) -> Tensor:
    """The indices (bands, queries, k) with the least `scales * (Euclidean distance + floor)`.

    Vectors are (bands, count, size). With the `groups` of both, a query's related references are barred.
    """
    bands, count, _ = references.shape
    padding, rows = -count % _LANES, max(BLOCK // count, 1)
    barred = list(_related(*groups, rows)) if groups else None
    found = queries.new_empty(bands, queries.shape[1], k, dtype=torch.long)
    block = queries.new_empty(min(rows, queries.shape[1]), count + padding)
    for band in range(bands):
        scale = None if scales is None else functional.pad(scales[band], (0, padding), value=1)
        left, right = _factors(queries[band], references[band], padding)
        right = right if scale is None else right * scale.square()
        for number, part in enumerate(left.split(rows)):
            costs = torch.mm(part, right, out=block[: len(part)])
            if scale is not None and floor:  # otherwise the squares are in the right order
                costs.abs_().sqrt_().add_(scale, alpha=floor)
            if barred:
                costs[barred[number]] = _FAR
            found[band, number * rows : (number + 1) * rows] = _least(costs, k)
    return found.clamp_(max=count - 1)


def _factors(queries: Tensor, references: Tensor, padding: int) -> tuple[Tensor, Tensor]:
    """Two matrices whose product is the squared distances, with `padding` more references that are far from all."""
    left = torch.cat([queries, queries.square().sum(1, True), torch.ones_like(queries[:, :1])], 1)
    right = torch.cat([-2 * references, torch.ones_like(references[:, :1]), references.square().sum(1, True)], 1)
    right = functional.pad(right.T, (0, padding))
    right[-1, len(references) :] = _FAR
    return left, right


def _least(costs: Tensor, k: int) -> Tensor:
    """`topk` is slow on long rows. The k least values lie in the k columns of a folded row whose minima are least."""
    width = costs.shape[1] // _LANES
    columns = costs.unflatten(1, (_LANES, width)).amin(1).topk(min(k, width), largest=False).indices
    candidates = (columns[..., None] + width * torch.arange(_LANES, device=costs.device)).flatten(1)
    return candidates.gather(1, costs.gather(1, candidates).topk(k, largest=False).indices)


def _related(groups: Tensor, fitted: Tensor, rows: int) -> Iterator[tuple[Tensor, Tensor]]:
    """For each block of queries, the rows and columns whose groups differ by at most 1."""
    ordered, order = fitted.sort()
    for part in groups.split(rows):
        first = torch.searchsorted(ordered, part - 1)
        counts = torch.searchsorted(ordered, part + 1, right=True) - first
        row = torch.repeat_interleave(counts)
        yield row, order[torch.arange(len(row)) + (first + counts - counts.cumsum(0))[row]]
