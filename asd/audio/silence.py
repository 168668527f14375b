"""Digital silence."""

import numpy as np
from numpy.typing import NDArray

from asd.audio.streams import Wave

SILENCE = 1e-4
"""Audio whose peak-to-peak range is below this is digital silence. 16-bit dither spans 6e-5."""

MOMENTS = 10
"""The number of frames per second that are each tested for silence."""


def is_silent(samples: Wave) -> bool:
    """Test for digital silence.

    Args:
        samples: At least one sample.

    Returns:
        Whether their peak-to-peak range is below `SILENCE`.
    """
    return bool(np.ptp(samples) < SILENCE)


def silent_moments(samples: Wave, rate: int) -> NDArray[np.bool_]:
    """Test each tenth of a second for digital silence.

    Args:
        samples: One channel. A remainder shorter than a tenth of a second is ignored.
        rate: The sample rate in Hz.

    Returns:
        For each tenth of a second, whether its peak-to-peak range is below `SILENCE`.
    """
    length = rate // MOMENTS
    return np.ptp(samples[: len(samples) // length * length].reshape(-1, length), axis=1) < SILENCE
