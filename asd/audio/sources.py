"""Reading a recording's samples, and refusing those that would give a wrong verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from asd.audio.streams import Wave, resample
from asd.errors import AsdError

MIN_RATE, MAX_RATE = 2_000, 768_000
MAX_CHANNELS = 64
MAX_HOURS = 48

BLOCK = 1 << 18
CODEC_SLACK = 0.25  # seconds by which a lossy file's stated length may exceed its decoded one
_LOUDEST = 1e10  # times full scale: above floats that are scaled as 32-bit integers, below what overflows


def check_sample_rate(rate: int, owner: str) -> None:
    """Refuse a sample rate outside `MIN_RATE` to `MAX_RATE`.

    Args:
        rate: The rate in Hz.
        owner: The file or part that has this rate, for the error.
    """
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AsdError(f"{owner}: the sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")


@dataclass(frozen=True)
class Source:
    """A recording whose header has been checked. Its samples are checked as they are read."""

    name: str
    rate: int
    channels: int
    frames: int
    _decode: Callable[[int], Iterator[Wave]]
    """Takes the index of a first frame, and yields blocks of shape (frames, channels)."""
    max_hours: float = MAX_HOURS
    lossy: bool = False
    """Whether a perceptual codec such as MP3 has changed the sound."""

    def __post_init__(self) -> None:
        check_sample_rate(self.rate, self.name)
        if self.channels > MAX_CHANNELS:
            raise self._error(f"{self.channels} channels are more than the limit of {MAX_CHANNELS}")
        self._check_length(self.frames)

    def _check_length(self, frames: int) -> None:
        if frames > self.max_hours * 3600 * self.rate:
            raise self._error(f"longer than the limit of {self.max_hours:g} h; split it")

    def blocks(self, channel: int = 0, rate: int | None = None, start: float = 0) -> Iterator[Wave]:
        """Decode one channel. Samples that are not finite, and a truncated file, raise an error as they are read.

        Args:
            channel: The channel, from 0.
            rate: The sample rate to give, in Hz. By default it is the recording's own.
            start: Where to begin, in seconds.

        Returns:
            Consecutive blocks of samples.
        """
        if not 0 <= channel < self.channels:
            raise self._error(f"no channel {channel}: it has {self.channels}, counted from 0")
        return resample(self._checked(channel, round(start * self.rate)), self.rate, rate or self.rate)

    def _checked(self, channel: int, position: int) -> Iterator[Wave]:
        for frames in self._decode(position):
            block = np.ascontiguousarray(frames[:, channel])
            if not (sound := np.abs(block) <= _LOUDEST).all():
                where = (position + int(np.argmin(sound))) / self.rate
                raise self._error(f"NaN, infinite or absurdly large samples at {where:.2f} s")
            position += len(block)
            self._check_length(position)  # not every header states one
            yield block
        if position == 0:
            raise self._error("it holds no samples")
        if position < self.frames - CODEC_SLACK * self.rate:
            raise self._error(f"truncated: {position / self.rate:.1f} s of {self.frames / self.rate:.1f} s are there")

    def _error(self, cause: str) -> AsdError:
        return AsdError(f"{self.name}: {cause}")


def open_array(waveform: ArrayLike, rate: int) -> Source:
    """Wrap an array as a recording.

    Args:
        waveform: Samples, or samples and channels in either order; the longer dimension is time. Integers are scaled
            as in a WAV file.
        rate: The sample rate in Hz.

    Returns:
        The recording, under the name `waveform`.
    """
    samples = np.asarray(waveform)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise AsdError(f"waveform: expected numbers in one or two dimensions, not {samples.dtype} {samples.shape}")
    if samples.dtype.kind != "f":
        if samples.dtype.itemsize > 4:
            raise AsdError("waveform: 64-bit integers have no known full scale; pass floats from -1 to 1")
        half = 2.0 ** (8 * samples.dtype.itemsize - 1)
        samples = samples / half - (samples.dtype.kind == "u")
    frames = np.atleast_2d(samples).astype(np.float32, copy=False)
    if frames.size == 0:
        raise AsdError("waveform: it holds no samples")
    if frames.shape[0] < frames.shape[1]:
        frames = frames.T

    def decode(start: int) -> Iterator[Wave]:
        return (frames[first : first + BLOCK] for first in range(start, len(frames), BLOCK))

    return Source("waveform", int(rate), frames.shape[1], len(frames), decode)
