"""Precomputed features, which a clip may be in place of audio: a `.npy` array of bins by frames, or one vector."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from asd.audio.sources import Source
from asd.audio.streams import Wave
from asd.errors import AsdError, SilentRecordingError

FEATURE_SUFFIX = ".npy"
FRAME_RATE = 1
"""The nominal sample rate of features. Their times are therefore counted in frames."""
FLAT_FROM = 4
"""An array of at least this many values, which are all equal, comes from a dead sensor."""
MAX_VALUES = 1 << 22
_LARGEST = 1e15  # squares and their sums must not overflow float32


@dataclass(frozen=True)
class Features:
    """One clip's checked features."""

    name: str
    values: Wave
    """Bins by frames. A vector is one frame."""


def as_features(array: ArrayLike, name: str = "features") -> Features:
    """Check an array of features.

    Args:
        array: Real numbers, as bins by frames or as one vector.
        name: What errors call it.

    Returns:
        The features in float32.
    """
    values = np.asarray(array)
    if values.ndim not in (1, 2) or values.dtype.kind not in "fiu" or not values.size:
        raise AsdError(
            f"{name}: expected real numbers as bins by frames or one vector, not {values.dtype} {values.shape}"
        )
    if values.size > MAX_VALUES:
        raise AsdError(f"{name}: {values.size} values are more than the limit of {MAX_VALUES}")
    if not (np.abs(values, dtype=np.float64) <= _LARGEST).all():
        raise AsdError(f"{name}: it holds NaN, infinite or absurdly large values")
    values = np.array(values, np.float32, order="C").reshape(len(values), -1)
    if values.size >= FLAT_FROM and not np.ptp(values):
        raise SilentRecordingError(f"{name}: every value is {values[0, 0]:g}; check the sensor")
    return Features(name, values)


def open_features(path: Path) -> Features:
    """Read a `.npy` file, without pickle.

    Args:
        path: The file.

    Returns:
        Its checked features.
    """
    large = path.stat().st_size > 4 * MAX_VALUES  # mapped, so that it is refused before it is read
    try:
        array = np.load(path, "r" if large else None, allow_pickle=False)
    except (ValueError, EOFError, MemoryError):
        raise AsdError(f"{path}: truncated, or not an array of numbers as numpy.save writes it") from None
    if not isinstance(array, np.ndarray):
        raise AsdError(f"{path}: an archive of several arrays; save each clip with numpy.save")
    return as_features(array, str(path))


@dataclass(frozen=True)
class FeatureSettings:
    """The shape of the clips of a section that was trained on features. It has the interface of `AudioSettings`."""

    bins: int
    frames: int
    channel: ClassVar[int] = 0
    recorded_rate: ClassVar[int] = FRAME_RATE

    @property
    def window(self) -> float:
        """The length of a clip, in frames."""
        return float(self.frames)

    def windows(self, source: Source | Features, rate: int) -> Iterator[tuple[float, Wave]]:
        """Give a clip's only window.

        Args:
            source: The clip. Audio and arrays of another shape are refused.
            rate: Not used.

        Yields:
            The start, which is 0, and the features.
        """
        if not isinstance(source, Features):
            raise AsdError(f"{source.name}: this is audio, and the detector was trained on {FEATURE_SUFFIX} features")
        if source.values.shape != (self.bins, self.frames):
            raise AsdError(
                "{}: its shape is {} by {}, and the training clips' is {} by {}".format(
                    source.name, *source.values.shape, self.bins, self.frames
                )
            )
        yield 0.0, source.values

    def read(self, path: Path, spans: Iterable[tuple[float, float]], rate: int) -> Iterator[Wave]:
        """Read a training clip.

        Args:
            path: The file.
            spans: One for each time that the clip is wanted.
            rate: Not used.

        Yields:
            The features, once for each span.
        """
        ((_, values),) = self.windows(open_features(path), rate)
        yield from (values for _ in spans)
