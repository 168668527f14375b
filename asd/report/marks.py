"""The search for a small mask under which a window's score is normal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from asd.report.masking import Mask, MaskedWindow
from asd.report.runs import runs

MOST_BANDS = 6
_ROUNDS, _PROBES = 48, 16
_LEFT_AT_MOST, _LEFT_AT_LEAST = 0.4, 0.15  # of the score's rise above the usual normal score
_WORTHWHILE = 0.1  # of that rise; if no mask removes this much, nothing is marked
_COMPARABLE = 0.25  # of the fall of the score for each of a band's own cells
_LEAST_GAIN = 2.0  # dB
_GAP = 4  # cells; bands that are no further apart are one


@dataclass(frozen=True)
class Marks:
    """What a score comes from."""

    mask: Mask
    parts: list[Mask]
    """The mask as single bands, the level and the pause. Leaving the first one unmasked gives the highest score."""
    score: float
    """The score under the whole mask."""


def find_marks(window: MaskedWindow, usual: float, threshold: float) -> Marks:
    """Mask what raises the score fastest until it is normal, and then unmask each part that was not needed.

    Args:
        window: A window whose score is high.
        usual: The median score of healthy windows.
        threshold: The score above which a window is flagged.

    Returns:
        The marks. There are none if masking hardly lowers the score.
    """
    start, mask = window.score(window.none), replace(window.none, level=True, pause=True)
    everything = mask.with_cells(slice(None))
    of_bands, lowest = window.score(mask), window.score(everything)
    goal = max(min(threshold, usual + _LEFT_AT_MOST * (start - usual)), usual + _LEFT_AT_LEAST * (of_bands - usual))
    if of_bands > goal:
        goal = max(goal, lowest + _LEFT_AT_LEAST * (min(of_bands, start) - lowest))
        mask = _joined(_by_probes(window, _by_slopes(window, mask, everything, goal), goal))
    goal = max(goal, window.score(mask))
    for part in reversed(_ranked(window, mask)):
        if window.score(smaller := _without(mask, part)) <= goal:
            mask = smaller
    mask = replace(_trimmed(window, mask, goal), level=mask.level and abs(window.gain) > _LEAST_GAIN)
    score = window.score(mask)
    if start - score < _WORTHWHILE * (start - usual):
        return Marks(window.none, [], start)
    return Marks(mask, _ranked(window, mask), score)


def _by_slopes(window: MaskedWindow, mask: Mask, inputs: Mask, goal: float) -> Mask:
    """Follow the gradient through the fusion and the scorers of the fixed views."""
    for _ in range(_ROUNDS if window.views else 0):
        score, slopes = window.slopes(mask, inputs)
        falls = np.where(mask.cells, 0, slopes.sum(0))
        if score <= goal or falls.max() <= 0:
            break
        mask = mask.with_cells(falls >= 0.3 * falls.max())
    return mask


def _by_probes(window: MaskedWindow, mask: Mask, goal: float) -> Mask:
    """Try one wide band at a time on the other networks, add the best ones, and find the ends of what was added."""
    if not (window.opaque and window.repair):
        return mask
    everything = mask.with_cells(slice(None))

    def score(inputs: Mask) -> float:
        return window.score(everything, inputs)

    if score(mask) <= goal:
        return mask
    steps = np.unique(np.linspace(0, len(mask.cells), _PROBES + 1).round().astype(int))
    found, probes = mask, [slice(first, stop) for first, stop in pairwise(steps)]
    for band in sorted(probes, key=lambda band: score(mask.with_cells(band))):
        if score(found := found.with_cells(band)) <= goal:
            break
    for band in runs(found.cells & ~mask.cells):
        first, stop = band.start, band.stop
        for size in 8, 4, 2:
            if stop - first > size and score(smaller := found.with_cells(slice(first, first + size), False)) <= goal:
                found, first = smaller, first + size
            if stop - first > size and score(smaller := found.with_cells(slice(stop - size, stop), False)) <= goal:
                found, stop = smaller, stop - size
    for band in runs(found.cells & ~mask.cells):
        found = _widened(found, band, score)
    return found


def _widened(mask: Mask, band: slice, score: Callable[[Mask], float]) -> Mask:
    """Extend a band over the cells beside it that raise the score too, so that it does not end within a fault."""
    first, stop = band.start, band.stop
    least = _COMPARABLE * (score(mask.with_cells(band, False)) - score(mask)) / (stop - first)
    for size in (4, 2) if least > 0 else ():
        while score(mask) - score(wider := mask.with_cells(slice(max(first - size, 0), first))) > least * size:
            mask, first = wider, max(first - size, 0)
        while score(mask) - score(wider := mask.with_cells(slice(stop, stop + size))) > least * size:
            mask, stop = wider, stop + size
    return mask


def _trimmed(window: MaskedWindow, mask: Mask, goal: float) -> Mask:
    """Cut off the ends of a band in which the finer views hardly differ, if the score does not need them."""
    for band in runs(mask.cells):
        clear = band.start + np.flatnonzero(window.differences[band] >= 0.05 * window.differences[band].max())
        for end in slice(band.start, clear[0]), slice(clear[-1] + 1, band.stop):
            if end.stop > end.start and window.score(smaller := mask.with_cells(end, False)) <= goal:
                mask = smaller
    return mask


def _joined(mask: Mask) -> Mask:
    """Close the narrow gaps between bands, and then as many more as leave `MOST_BANDS`."""
    gaps = [slice(low.stop, high.start) for low, high in pairwise(runs(mask.cells))]
    for rank, gap in enumerate(sorted(gaps, key=lambda gap: gap.start - gap.stop)):
        if rank >= MOST_BANDS - 1 or gap.stop - gap.start <= _GAP * len(mask.cells) // 256:
            mask = mask.with_cells(gap)
    return mask


def _ranked(window: MaskedWindow, mask: Mask) -> list[Mask]:
    parts = [window.none.with_cells(band) for band in runs(mask.cells)]
    parts += [replace(window.none, level=True)] * mask.level + [replace(window.none, pause=True)] * mask.pause
    return sorted(parts, key=lambda part: -window.score(_without(mask, part)))


def _without(mask: Mask, part: Mask) -> Mask:
    return Mask(mask.cells & ~part.cells, mask.level and not part.level, mask.pause and not part.pause)
