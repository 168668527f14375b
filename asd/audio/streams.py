"""Resampling and windowing of a waveform that arrives in blocks, in constant memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

Wave = NDArray[np.float32]

WHOLE = 1.5
"""While more than this many windows of a recording are left, one more is cut at the usual hop."""


def resample(blocks: Iterable[Wave], rate: int, new_rate: int) -> Iterator[Wave]:
    """Resample one channel block by block.

    Args:
        blocks: Consecutive blocks of samples.
        rate: Their sample rate in Hz.
        new_rate: The sample rate to give, in Hz.

    Yields:
        Blocks at the new rate. Some may be empty.
    """
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def skip(blocks: Iterable[Wave], count: int) -> Iterator[Wave]:
    """Drop the first frames, for a decoder that cannot seek.

    Args:
        blocks: Consecutive blocks, with time as their first axis.
        count: How many frames to drop.

    Yields:
        The blocks from there on.
    """
    for block in blocks:
        if count < len(block):
            yield block[count:]
        count = max(count - len(block), 0)


def cut(blocks: Iterable[Wave], spans: Iterable[tuple[int, int]]) -> Iterator[Wave]:
    """Cut spans out of one channel in a single pass.

    Args:
        blocks: Consecutive blocks of samples.
        spans: The start and the length of each span, in samples. The starts must not decrease.

    Yields:
        The samples of each span. They are fewer than asked for if the audio ends first.
    """
    blocks = iter(blocks)
    held, offset = np.zeros(0, np.float32), 0
    for start, length in spans:
        while offset + len(held) < start + length and (block := next(blocks, None)) is not None:
            passed = min(max(start - offset, 0), len(held))
            held, offset = np.concatenate([held[passed:], block]), offset + passed
        yield held[start - offset : start - offset + length].copy()


def slide(blocks: Iterable[Wave], length: int, whole: float = WHOLE) -> Iterator[tuple[int, Wave]]:
    """Cut one channel into half-overlapping windows, of which the last ends with the recording.

    Args:
        blocks: Consecutive blocks of samples.
        length: The length of a window in samples.
        whole: A recording of up to this many windows is given whole, as one window. `WHOLE` is the upper limit.
            Below that limit, a window that would nearly repeat the last one is also left out.

    Yields:
        Each window's start in samples, and its samples.
    """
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
    if len(held) > longest_merged(length, whole):
        yield offset, held[:length]
    yield offset + len(held) - length, held[-length:]


def longest_merged(length: int, whole: float) -> int:
    """Say how short a recording's end must be for one window to stand for it, in place of two that nearly coincide.

    Args:
        length: The length of a window in samples.
        whole: As for `slide`. Format 1 has `WHOLE`, and merges nothing.

    Returns:
        The most samples from the start of the last regular window to the recording's end.
    """
    return int(whole * length) if whole < WHOLE else 0


def usable_band(rate: int) -> float:
    """Find the highest frequency that resampling to or from a rate leaves unchanged.

    Args:
        rate: The sample rate in Hz.

    Returns:
        The frequency in Hz. It is 20 kHz for both 44.1 and 48 kHz.
    """
    band = 0.93 * rate / 2
    return min(band, 20_000) if rate <= 48_000 else band
