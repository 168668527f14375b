"""Opening recordings, and refusing those that would give a wrong verdict."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from asd.audio.streams import Wave, resample
from asd.errors import AsdError

MP4_SUFFIXES = {".m4a", ".mp4"}
SUFFIXES = MP4_SUFFIXES | {".wav", ".wave", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"}
SUFFIXES |= {".aac", ".amr", ".wma", ".3gp", ".webm"}  # unreadable, but reported rather than passed over

MIN_RATE, MAX_RATE = 2_000, 768_000
MAX_CHANNELS = 64
MAX_HOURS = 48

_BLOCK = 1 << 18
_CODEC_SLACK = 0.25  # seconds by which a lossy file's stated length may exceed its decoded one
_UNKNOWN_LENGTHS = (0x7FFF0000, 0x80000000), (0xFFFF0000, 0xFFFFFFFF)  # what recorders write to a pipe
_CONVERT = "convert it with: ffmpeg -i FILE out.wav"


@dataclass(frozen=True)
class Source:
    """A recording whose header has been checked. Its samples are checked as they are read."""

    name: str
    rate: int
    channels: int
    frames: int
    _decode: Callable[[int], Iterator[Wave]]
    """From a first frame to blocks of frames by channels."""

    def __post_init__(self) -> None:
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise self._error(f"the sample rate of {self.rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
        if self.channels > MAX_CHANNELS:
            raise self._error(f"{self.channels} channels are more than the limit of {MAX_CHANNELS}")
        if self.frames > MAX_HOURS * 3600 * self.rate:
            raise self._error(f"longer than the limit of {MAX_HOURS} hours; split it")

    def blocks(self, channel: int = 0, rate: int | None = None, start: float = 0) -> Iterator[Wave]:
        """One channel from `start` seconds on, at `rate` or the recording's own."""
        if not 0 <= channel < self.channels:
            raise self._error(f"no channel {channel}: it has {self.channels}, counted from 0")
        return resample(self._checked(channel, round(start * self.rate)), self.rate, rate or self.rate)

    def _checked(self, channel: int, position: int) -> Iterator[Wave]:
        for frames in self._decode(position):
            block = np.ascontiguousarray(frames[:, channel])
            if not np.isfinite(block).all():
                where = (position + int(np.argmin(np.isfinite(block)))) / self.rate
                raise self._error(f"NaN or infinite samples at {where:.2f} s")
            position += len(block)
            yield block
        if position == 0:
            raise self._error(f"it holds no samples, or its header was never finished; if so, {_CONVERT}")
        if position < self.frames - _CODEC_SLACK * self.rate:
            raise self._error(f"truncated: {position / self.rate:.1f} s of {self.frames / self.rate:.1f} s are there")

    def _error(self, cause: str) -> AsdError:
        return AsdError(f"{self.name}: {cause}")


def open_file(path: Path) -> Source:
    if not path.is_file():
        raise AsdError(f"{path}: no such file")
    if path.stat().st_size == 0:
        raise AsdError(f"{path}: the file is empty")
    return _open_mp4(path) if path.suffix.lower() in MP4_SUFFIXES else _open_sndfile(path)


def open_array(waveform: ArrayLike, rate: int) -> Source:
    """Samples, or samples and channels in either order. Integers are scaled as in a WAV file."""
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
        return (frames[first : first + _BLOCK] for first in range(start, len(frames), _BLOCK))

    return Source("waveform", int(rate), frames.shape[1], len(frames), decode)


def _open_sndfile(path: Path) -> Source:
    def decode(start: int) -> Iterator[Wave]:
        try:
            with soundfile.SoundFile(path) as file:
                if start:
                    file.seek(start)
                while len(frames := file.read(_BLOCK, "float32", always_2d=True)):
                    yield frames
        except soundfile.LibsndfileError as error:
            raise AsdError(f"{path}: truncated or damaged ({error.error_string.rstrip('.')})") from None

    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise AsdError(f"{path}: not audio that can be read ({error.error_string.rstrip('.')}); {_CONVERT}") from None
    if _logs_truncation(info.extra_info):
        raise AsdError(f"{path}: truncated: the file ends before its audio does")
    return Source(str(path), info.samplerate, info.channels, info.frames, decode)


def _logs_truncation(log: str) -> bool:
    """libsndfile reads a cut WAV, AIFF or OGG file short, and says so only in its log."""
    if match := re.search(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        stated, present = map(int, match.groups())
        return stated > present + 1 and not any(low <= stated <= high for low, high in _UNKNOWN_LENGTHS)
    if match := re.search(r"Calculated frame count (\d+) does not match value from 'ds64' chunk of (\d+)", log):
        return int(match[1]) < int(match[2])
    return (
        re.search("lacks an end-of-stream bit|without an End-Of-Stream flag|Junk after the last page", log) is not None
    )


def _open_mp4(path: Path) -> Source:
    import av

    def decode(start: int) -> Iterator[Wave]:
        try:
            with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
                to_float = av.AudioResampler("fltp", frame_size=_BLOCK)
                for packed in chain(container.decode(audio=0), [None]):  # None flushes the last block
                    for frame in to_float.resample(packed):
                        if start < frame.samples:
                            yield frame.to_ndarray().astype(np.float32, copy=False).T[start:]
                        start = max(start - frame.samples, 0)
        except av.FFmpegError as error:
            raise AsdError(f"{path}: truncated or damaged ({error.strerror})") from None

    try:
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            if not container.streams.audio:
                raise AsdError(f"{path}: it has no audio track")
            track = container.streams.audio[0]
            frames = round((track.duration or 0) * (track.time_base or 0) * track.rate)
            return Source(str(path), track.rate, track.channels, frames, decode)
    except av.FFmpegError as error:
        raise AsdError(f"{path}: truncated, or not an M4A file ({error.strerror}); {_CONVERT}") from None
