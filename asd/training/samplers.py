"""Which examples an epoch draws, and in which batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Draw = tuple[int, int]
"""An example's index, and the seed of its crop and augmentation."""


class Sampler:
    """Every example once, in random order."""

    def batches(self, targets: Indices, batch_size: int, ranks: int, rng: np.random.Generator) -> list[Indices]:
        """Draw one epoch for all ranks.

        Args:
            targets: Each example's class as an index.
            batch_size: The wanted number of clips per batch.
            ranks: The number of processes.
            rng: The source of the random order.

        Returns:
            The examples' indices for each batch. Batch `i` goes to rank `i % ranks`, and every rank gets as many.
        """
        return _split(rng.permutation(len(targets)), batch_size, ranks)


class MEUS(Sampler):
    """Maximum expansion-uniform sampling: each class is drawn up to the largest one's size N, then to `per_class`.

    Args:
        per_class: Draws per class and epoch, the paper's K. By default N.
    """

    def __init__(self, per_class: int | None = None) -> None:
        self.per_class = per_class

    def batches(self, targets: Indices, batch_size: int, ranks: int, rng: np.random.Generator) -> list[Indices]:
        """Draw every class equally often, in balanced batches. See `Sampler.batches`."""
        classes = _members(targets)
        largest = max(map(len, classes))
        draws = [_draw(_draw(members, largest, rng), self.per_class or largest, rng) for members in classes]
        rounds = rng.permuted(np.stack(draws, 1), axis=1)  # one of each class in turn keeps every batch balanced
        return _split(rounds.ravel(), batch_size, ranks)


class PK(Sampler):
    """Batches of P classes by K clips, as the batch-hard triplet loss needs them. K is the batch size over P.

    Args:
        classes: P. By default every class, as far as K stays at least 2.
    """

    def __init__(self, classes: int | None = None) -> None:
        self.classes = classes

    def batches(self, targets: Indices, batch_size: int, ranks: int, rng: np.random.Generator) -> list[Indices]:
        """Draw K clips from each of P random classes for every batch. See `Sampler.batches`."""
        members = _members(targets)
        p = max(min(self.classes or batch_size // 2, len(members)), 1)
        k = max(min(batch_size // p, math.ceil(len(targets) / (p * ranks))), 2)
        count = math.ceil(len(targets) / (p * k * ranks)) * ranks
        queues = [_endless(indices, k * ranks, rng) for indices in members]
        batches = []
        for _ in range(count // ranks):
            step = np.stack([next(queues[index]).reshape(ranks, k) for index in rng.permutation(len(members))[:p]], 1)
            batches += list(step.reshape(ranks, p * k))
        return batches


@dataclass
class EpochBatches:
    """One rank's batches. They follow from the seed and the epoch alone, so a resumed run draws what it would have."""

    sampler: Sampler
    targets: Sequence[int] | Indices
    repeats: int
    """How often each example is offered to the sampler."""
    batch_size: int
    seed: int
    rank: int = 0
    ranks: int = 1
    min_batches: int = 1

    def of_epoch(self, epoch: int) -> list[list[Draw]]:
        """Draw an epoch. The sampler is asked again until each rank has `min_batches`.

        Args:
            epoch: Its number, from 0.

        Returns:
            This rank's batches.
        """
        rng, targets = np.random.default_rng([self.seed, epoch]), np.tile(self.targets, self.repeats)
        batches = self.sampler.batches(targets, self.batch_size, self.ranks, rng)
        wanted = max(len(batches), self.min_batches * self.ranks)
        while len(batches) < wanted:
            batches += self.sampler.batches(targets, self.batch_size, self.ranks, rng)
        draws = [
            list(zip((batch % len(self.targets)).tolist(), rng.integers(2**62, size=len(batch)).tolist(), strict=True))
            for batch in batches[:wanted]
        ]
        return draws[self.rank :: self.ranks]


def _members(targets: Indices) -> list[Indices]:
    return [np.flatnonzero(targets == target) for target in np.unique(targets)]


def _draw(members: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Make `count` uniform draws, in which no member comes up twice before all have come up once."""
    return np.concatenate([rng.permutation(members) for _ in range(math.ceil(count / len(members)))])[:count]


def _endless(members: Indices, size: int, rng: np.random.Generator) -> Iterator[Indices]:
    while True:
        yield from _draw(members, max(len(members) // size, 1) * size, rng).reshape(-1, size)


def _split(order: Indices, batch_size: int, ranks: int) -> list[Indices]:
    """Split into batches of nearly equal size. None has fewer than two clips, which BatchNorm needs."""
    count = max(min(math.ceil(len(order) / (batch_size * ranks)), len(order) // (2 * ranks)), 1) * ranks
    return np.array_split(np.resize(order, max(len(order), 2 * count)), count)
