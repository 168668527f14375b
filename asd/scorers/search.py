"""Exact nearest neighbours, as matrix products on blocks that fit a CPU's cache."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from asd.exporting import suits_numpy

BLOCK = 1 << 20
"""How many distances are held at once."""
_MOST_PASSES = 16  # for more neighbours, a partition is quicker than a pass for each


def nearest(
    queries: Tensor,
    references: Tensor,
    lengths: Tensor,
    k: int,
    cost: Callable[[Tensor, slice], Tensor] | None = None,
    groups: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Find each query's nearest references, in each band by itself.

    Args:
        queries: Vectors of shape (bands, queries, size).
        references: Vectors of shape (bands, references, size).
        lengths: The references' squared lengths, of shape (bands, references).
        k: The number of neighbours. It is at most the number of references.
        cost: Turns a block of squared distances, which it may overwrite, into what is minimised. It also gets the
            block's bands. By default the distance is minimised.
        groups: The groups of the queries and of the references. A reference whose group is within 1 of the query's
            comes from the same take or block of time, and is excluded.

    Returns:
        The neighbours' indices, of shape (bands, queries, k), nearest first.
    """
    bands, count = lengths.shape
    rows = min(max(BLOCK // count, 1), queries.shape[1])
    step = max(BLOCK // (rows * count), 1)
    # Written in place, since small results between large temporary blocks would fragment the heap.
    found = torch.empty(bands, queries.shape[1], k, dtype=torch.long, device=queries.device)
    for first in range(0, queries.shape[1], rows):
        excluded = groups and torch.nonzero((groups[0][first : first + rows, None] - groups[1]).abs() <= 1).T
        for band in range(0, bands, step):
            own = slice(band, band + step)
            block = queries[own, first : first + rows]
            costs = torch.baddbmm(lengths[own, None], block, references[own].mT, alpha=-2)
            if cost:  # otherwise the query's own length does not change the order
                costs = cost(costs.add_(block.square().sum(2, True)).abs_(), own)
            if excluded is not None:
                costs[:, excluded[0], excluded[1]] = torch.finfo(costs.dtype).max
            found[own, first : first + rows] = _least(costs, k)
    return found


def _least(costs: Tensor, k: int) -> Tensor:
    """Do as `topk`, and overwrite the costs. On a CPU NumPy's vectorised `argmin` is over ten times as fast."""
    if not suits_numpy(costs):
        return costs.topk(k, largest=False).indices
    rows = costs.numpy().reshape(-1, costs.shape[2])
    if k > _MOST_PASSES:
        found = np.argpartition(rows, k - 1)[:, :k]
        found = np.take_along_axis(found, np.take_along_axis(rows, found, 1).argsort(), 1)
    else:
        found, numbers = np.empty((len(rows), k), np.int64), np.arange(len(rows))
        for rank in range(k):
            found[:, rank] = rows.argmin(1)
            rows[numbers, found[:, rank]] = np.inf
    return torch.from_numpy(found).unflatten(0, costs.shape[:2])
