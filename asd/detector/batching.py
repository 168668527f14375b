"""Stacking windows of equal length into batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from asd.audio import Wave

Key = TypeVar("Key")

_OPEN_BATCHES = 8


def stacked(windows: Iterable[tuple[Key, Wave]], batch_size: Callable[[int], int]) -> Iterator[tuple[list[Key], Wave]]:
    """Stack windows of equal length, in constant memory. No window is padded, since that would change its score.

    Args:
        windows: Each window's samples, with any key by which the caller identifies it.
        batch_size: Gives the number of windows in a batch from the size of one.

    Yields:
        The keys and samples of each batch. Windows of one length keep their order.
    """
    waiting: dict[tuple[int, ...], list[tuple[Key, Wave]]] = {}

    def take(shape: tuple[int, ...]) -> tuple[list[Key], Wave]:
        keys, samples = zip(*waiting.pop(shape), strict=True)
        return list(keys), np.stack(samples)

    for key, samples in windows:
        waiting.setdefault(samples.shape, []).append((key, samples))
        if len(waiting[samples.shape]) >= batch_size(samples.size):
            yield take(samples.shape)
        elif len(waiting) > _OPEN_BATCHES:
            yield take(next(iter(waiting)))
    yield from map(take, list(waiting))
