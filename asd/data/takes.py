"""Which recordings belong to one take. Clips that were cut from one take are not independent."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

import numpy as np

from asd.audio import cut, open_file
from asd.data.recordings import Recording

FULL_TAKE = 4
"""The windows that a take should have. A shorter one cannot be split into blocks."""
_HALF = 2048  # samples on each side of a boundary
_SAMPLED = 40  # boundaries that show whether the clips were cut from takes at all
_SIGNIFICANT = 3.5  # standard errors
_CONTINUES = 0.5  # standard deviations; nearly every true continuation is above this, and 70% of other pairs are below


def takes_of(recordings: Sequence[Recording], channel: int | None) -> list[list[Recording]]:
    """Group recordings by a manifest's `take` column, or else by whether each one's waveform continues in the next.

    Args:
        recordings: One section's recordings.
        channel: The audio channel, or None for features, whose takes cannot be inferred.

    Returns:
        The takes, each in the order of time or else of the names. Independent recordings are a take each.
    """
    ordered = sorted(recordings, key=lambda recording: _natural(recording.clip.time or "", str(recording.clip.path)))
    named = defaultdict(list)
    for recording in ordered:
        named[recording.clip.take].append(recording)
    unnamed = named.pop(None, [])
    takes = list(named.values())
    for recording, continues in zip(unnamed, _continuations(unnamed, channel), strict=True):
        if continues:
            takes[-1].append(recording)
        else:
            takes.append([recording])
    return sorted(takes, key=lambda take: min(recording.digest for recording in take))


def count_takes(sizes: Sequence[int]) -> int:
    """Count takes. Where most windows lie in longer ones, a take of fewer than `FULL_TAKE` counts only in part.

    Args:
        sizes: The number of windows in each take.

    Returns:
        The count, rounded down.
    """
    full = min(usual_take(sizes), FULL_TAKE)
    return sum(min(size, full) for size in sizes) // full


def usual_take(sizes: Sequence[int]) -> int:
    """Find the size of the take that the median window lies in.

    Args:
        sizes: The number of windows in each take.

    Returns:
        That size, or 1 if there are no windows.
    """
    return median_high([size for size in sizes for _ in range(size)] or [1])


def _natural(*texts: str) -> list[list[str | int]]:
    """`clip2` comes before `clip10`."""
    return [[int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", text))] for text in texts]


def _continuations(recordings: Sequence[Recording], channel: int | None) -> list[bool]:
    """One boundary's test is unreliable, so it counts only if the sum over the boundaries is significant."""
    pairs = list(pairwise(recordings))
    if channel is not None and pairs:
        sample = pairs if len(pairs) <= _SAMPLED else [pairs[n * len(pairs) // _SAMPLED] for n in range(_SAMPLED)]
        known = {pair: _continuity(*pair, channel) for pair in sample}
        if np.clip(list(known.values()), -3, 3).sum() > _SIGNIFICANT * math.sqrt(len(sample)):
            return [False] + [(known[p] if p in known else _continuity(*p, channel)) > _CONTINUES for p in pairs]
    return [False] * len(recordings)


def _continuity(before: Recording, after: Recording, channel: int) -> float:
    """Measure how well the end of one recording predicts the start of the next, in deviations of a chance match.

    Whitening the end spills into the time after it. A true continuation cancels that spill, and other sound does not.
    """
    length = min(8 * _HALF, *(int(recording.seconds * recording.rate) - 1 for recording in (before, after)))
    if before.rate != after.rate or before.clip.attributes != after.clip.attributes or length < 64:
        return 0.0
    half, start = min(_HALF, length // 4), max(before.seconds - length / before.rate, 0)
    tail = np.concatenate(list(open_file(before.clip.path).blocks(channel, start=start)))[-length:]
    (head,) = cut(open_file(after.clip.path).blocks(channel), [(0, length)])
    window = np.hanning(2 * half)
    frames = np.concatenate([np.lib.stride_tricks.sliding_window_view(s, 2 * half)[::half] for s in (tail, head)])
    spectrum = np.convolve(np.square(np.abs(np.fft.rfft(frames * window))).mean(0), [0.25, 0.5, 0.25], "same")
    whitened = np.fft.rfft(tail[-half:] * window[:half], 2 * half) / (spectrum + 1e-9 * spectrum.mean() + 1e-30)
    spill = np.fft.irfft(whitened)[half:] * window[half:]
    matches = -np.fft.irfft(np.fft.rfft(head, length) * np.fft.rfft(spill, length).conj(), length)[: length - half]
    return float(matches[0] / (matches.std() + 1e-30))
