"""Digital silence."""

import numpy as np
from numpy.typing import NDArray

from asd.audio.streams import Wave

SILENCE = 1e-4
"""Audio that never swings further than this is digital silence: 16-bit dither spans 6e-5."""

MOMENTS = 10
"""Per second, in each of which a recording is silent or not."""


def is_silent(samples: Wave) -> bool:
    return bool(np.ptp(samples) < SILENCE)


def silent_moments(samples: Wave, rate: int) -> NDArray[np.bool_]:
    length = rate // MOMENTS
    return np.ptp(samples[: len(samples) // length * length].reshape(-1, length), axis=1) < SILENCE
