"""Resampling and windowing of a waveform that arrives in blocks, in constant memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

Wave = NDArray[np.float32]

WHOLE = 1.5
"""While more than this many windows of a recording are left, one more is cut at the usual hop."""


def resample(blocks: Iterable[Wave], rate: int, new_rate: int) -> Iterator[Wave]:
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def cut(blocks: Iterable[Wave], spans: Iterable[tuple[int, int]]) -> Iterator[Wave]:
    """Yield the samples of each (start, length). Starts must not decrease."""
    blocks = iter(blocks)
    held, offset = np.zeros(0, np.float32), 0
    for start, length in spans:
        while offset + len(held) < start + length and (block := next(blocks, None)) is not None:
            passed = min(max(start - offset, 0), len(held))
            held, offset = np.concatenate([held[passed:], block]), offset + passed
        yield held[start - offset : start - offset + length].copy()


def slide(blocks: Iterable[Wave], length: int, whole: float = WHOLE) -> Iterator[tuple[int, Wave]]:
    """Yield (start, samples) for half-overlapping windows, of which the last ends with the recording."""
    hop = length // 2
    held, offset = np.zeros(0, np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > WHOLE * length:
            yield offset, held[:length]
            held, offset = held[hop:], offset + hop
    if offset == 0 and len(held) <= whole * length:
        yield 0, held
        return
    yield offset, held[:length]
    yield offset + len(held) - length, held[-length:]


def usable_band(rate: int) -> float:
    """The highest frequency that resampling to or from this rate leaves alone. 44.1 and 48 kHz both give 20 kHz."""
    band = 0.93 * rate / 2
    return min(band, 20_000) if rate <= 48_000 else band
