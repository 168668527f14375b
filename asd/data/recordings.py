"""Reading every sample of a recording once, to check it and to compute its hash and fingerprint."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from asd.audio import FRAME_RATE, MIN_SECONDS, Features, Wave, open_input
from asd.audio.silence import MOMENTS, SILENCE, is_silent, silent_moments
from asd.data.clip import Clip
from asd.data.duplicates import fingerprint_of
from asd.errors import AsdError, SilentRecordingError, attempt
from asd.files import file_version
from asd.progress import track


@dataclass(frozen=True)
class Recording:
    """What checking a clip found. Features have their bins as `channels` and their frames as `seconds`."""

    clip: Clip
    rate: int
    channels: int
    seconds: float
    digest: str
    """A hash of the decoded samples, the same for WAV and FLAC."""
    silent_seconds: tuple[int, ...]
    silent_share: float
    fingerprint: Wave = field(compare=False, repr=False)
    powers: Wave = field(compare=False, repr=False)
    """The mean square of each second."""
    lossy: bool = False


def examine(clip: Clip, channel: int = 0) -> Recording:
    """Check one recording. The result is cached until the file changes.

    Args:
        clip: The recording.
        channel: The channel to check, from 0.

    Returns:
        What was found out about it.
    """
    if not clip.path.is_file():
        raise AsdError(f"{clip.path}: no such file")
    return Recording(clip, *_examine(clip.path, channel, file_version(clip.path)))


def examine_all(clips: Sequence[Clip], channel: int = 0) -> list[Recording | AsdError]:
    """Check many recordings in parallel.

    Args:
        clips: The recordings.
        channel: The channel to check, from 0.

    Returns:
        What was found out about each, or why it cannot be used.
    """
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))  # decoding and hashing release the GIL
    try:
        results = pool.map(lambda clip: attempt(examine, clip, channel), clips)
        return [result for _, result in zip(track(clips, "Checking"), results, strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)


@lru_cache(maxsize=1 << 16)
def _examine(path: Path, channel: int, _version: object) -> tuple[Any, ...]:
    source = open_input(path)
    if isinstance(source, Features):
        content = hashlib.sha256(str(source.values.shape).encode() + source.values.tobytes()).hexdigest()[:32]
        return FRAME_RATE, len(source.values), source.values.shape[1], content, (), 0.0, *np.zeros((2, 1), np.float32)
    digest, frames, moments = hashlib.sha256(str(source.rate).encode()), 0, 0
    rest = np.zeros(0, np.float32)
    silent: list[int] = []
    powers: list[Wave] = []
    opening: list[Wave] = []
    for block in source.blocks(channel):
        digest.update(block.data)
        rest = np.concatenate([rest, block])
        second, frames = frames // source.rate, frames + len(block)
        whole = len(rest) // source.rate * source.rate
        seconds, rest = rest[:whole].reshape(-1, source.rate), rest[whole:]
        moments += int(silent_moments(seconds.ravel(), source.rate).sum())
        powers.append(seconds.var(1))
        quiet = np.ptp(seconds, axis=1) < SILENCE
        silent += (second + np.flatnonzero(quiet)).tolist()
        opening += list(seconds[~quiet][: 4 - len(opening)])
    if frames < MIN_SECONDS * source.rate:
        raise AsdError(f"{path}: too short to score: {frames / source.rate:.2f} s, and {MIN_SECONDS} s is the least")
    sound = np.concatenate(opening) if opening else rest
    if not len(sound) or is_silent(sound):
        raise SilentRecordingError(f"{path}: digital silence on channel {channel}")
    length, fingerprint = frames / source.rate, fingerprint_of(sound, source.rate)
    share = (moments + int(silent_moments(rest, source.rate).sum())) / (MOMENTS * length)
    if frames < source.rate or len(rest) > source.rate // 2:
        powers.append(rest.var(keepdims=True))
    header = source.rate, source.channels, length, digest.hexdigest()[:32]
    return *header, tuple(silent), share, fingerprint, np.concatenate(powers), source.lossy
