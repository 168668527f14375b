"""Reading every sample of a recording once, to check it and to know it again."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from asd.audio import Wave, open_file
from asd.clips import Clip
from asd.errors import AsdError, Silent
from asd.progress import track
from asd.recordings.copies import fingerprint_of
from asd.recordings.silence import MOMENTS, SILENCE, is_silent, silent_moments

MIN_SECONDS = 0.3


@dataclass(frozen=True)
class Recording:
    clip: Clip
    rate: int
    channels: int
    seconds: float
    digest: str
    """A hash of the decoded samples, the same for WAV and FLAC."""
    silent_seconds: tuple[int, ...]
    silent_share: float
    fingerprint: Wave = field(compare=False, repr=False)


def examine(clip: Clip, channel: int = 0) -> Recording:
    """Check one recording. The result is remembered until the file changes."""
    if not clip.path.is_file():
        raise AsdError(f"{clip.path}: no such file")
    status = clip.path.stat()
    try:
        return Recording(clip, *_examine(clip.path, channel, (status.st_ino, status.st_size, status.st_ctime_ns)))
    except OSError as error:
        raise AsdError(f"{clip.path}: {error.strerror}") from None


def survey(clips: Sequence[Clip], channel: int = 0) -> list[Recording]:
    """Check all recordings, and name every bad one in one error."""
    results = examine_all(clips, channel)
    refuse([str(result) for result in results if isinstance(result, AsdError)])
    return [result for result in results if isinstance(result, Recording)]


def examine_all(clips: Sequence[Clip], channel: int = 0) -> list[Recording | AsdError]:
    def attempt(clip: Clip) -> Recording | AsdError:
        try:
            return examine(clip, channel)
        except AsdError as error:
            return error

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))  # decoding and hashing release the GIL
    try:
        return [result for _, result in zip(track(clips, "Checking"), pool.map(attempt, clips), strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)


def refuse(problems: Sequence[str]) -> None:
    if problems:
        count = "1 file" if len(problems) == 1 else f"{len(problems)} files"
        raise AsdError("\n  ".join([f"{count} cannot be used; mend or remove:", *problems]))


@lru_cache(maxsize=1 << 16)
def _examine(path: Path, channel: int, _version: object) -> tuple[int, int, float, str, tuple[int, ...], float, Wave]:
    source = open_file(path)
    digest, frames, moments = hashlib.sha256(str(source.rate).encode()), 0, 0
    rest = np.zeros(0, np.float32)
    silent: list[int] = []
    opening: list[Wave] = []
    for block in source.blocks(channel):
        digest.update(block.data)
        rest = np.concatenate([rest, block])
        second, frames = frames // source.rate, frames + len(block)
        whole = len(rest) // source.rate * source.rate
        seconds, rest = rest[:whole].reshape(-1, source.rate), rest[whole:]
        moments += int(silent_moments(seconds.ravel(), source.rate).sum())
        quiet = np.ptp(seconds, axis=1) < SILENCE
        silent += (second + np.flatnonzero(quiet)).tolist()
        opening += list(seconds[~quiet][: 4 - len(opening)])
    if frames < MIN_SECONDS * source.rate:
        raise AsdError(f"{path}: too short to judge: {frames / source.rate:.2f} s, and {MIN_SECONDS} s is the least")
    sound = np.concatenate(opening) if opening else rest
    if not len(sound) or is_silent(sound):
        raise Silent(f"{path}: digital silence on channel {channel}")
    length, fingerprint = frames / source.rate, fingerprint_of(sound, source.rate)
    share = (moments + int(silent_moments(rest, source.rate).sum())) / (MOMENTS * length)
    return source.rate, source.channels, length, digest.hexdigest()[:32], tuple(silent), share, fingerprint
