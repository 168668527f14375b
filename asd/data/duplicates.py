"""Telling copies of a recording from other recordings of the same machine."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from asd.audio import Wave

_PRINT_BINS = 256
_COPY_LIKENESS = 0.6  # unrelated recordings give 0 with a deviation of about 0.06


def originals(fingerprints: Sequence[Wave], digests: Sequence[str], seconds: Sequence[float]) -> list[int]:
    """Find the recordings that are copies of one another, whatever their gain or format.

    Args:
        fingerprints: What `fingerprint_of` gave for each recording. They are all zero for features.
        digests: The hash of each recording's samples.
        seconds: The length of each recording.

    Returns:
        For each recording, the index of the first longest one among its copies and itself.
    """
    order = sorted(range(len(digests)), key=lambda index: -round(seconds[index]))
    if not any(fingerprint.any() for fingerprint in fingerprints):  # features are copies only if they are equal
        first_of: dict[str, int] = {}
        return [first_of.setdefault(digest, index) for index, digest in enumerate(digests)]
    prints = np.stack([fingerprints[index] for index in order])
    # Where most recordings are alike, as those that a trigger starts in a quiet room, only a closer likeness is a copy.
    usual = float(np.median(prints[:200] @ prints[:200].T)) if len(order) >= 5 else 0.0
    found = list(range(len(order)))
    by_digest: dict[str, int] = {}
    for first in range(0, len(order), 512):
        likeness = prints[first : first + 512] @ prints[: first + 512].T
        for position, row in enumerate(likeness > _COPY_LIKENESS + 0.45 * max(usual, 0), first):
            index, earlier = order[position], np.flatnonzero(row[:position])
            match = found[order[earlier[0]]] if len(earlier) else index
            found[index] = by_digest.setdefault(digests[index], match)
    return found


def fingerprint_of(samples: Wave, rate: int) -> Wave:
    """Fingerprint a recording by the signs of the real part of one long spectrum.

    Copies have the same signs. Two recordings of one steady machine do not, since they differ in phase.

    Args:
        samples: Up to four seconds of one channel.
        rate: The sample rate in Hz.

    Returns:
        A vector of 256 values and unit length.
    """
    length = 4 * rate
    bins = np.linspace(400, min(14_000, length // 2 - 50), _PRINT_BINS).astype(int)  # quarters of a hertz
    # With its default norm, NumPy transforms float32 in float64, which takes four times as long.
    signs = np.sign(np.fft.rfft(samples * _taper(len(samples)), length, norm="forward")[bins].real)
    return (signs / np.sqrt(_PRINT_BINS)).astype(np.float32)


@lru_cache(maxsize=4)
def _taper(length: int) -> Wave:
    return np.hanning(length).astype(np.float32)
