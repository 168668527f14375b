"""A near and a far microphone in a room with a machine and one source of noise."""

import numpy as np
from numpy.typing import NDArray

_FAR_GAIN = 0.1  # the machine is 20 dB quieter at the far microphone
_DECAY, _LENGTH = 0.004, 0.02  # seconds, of the early reflections


def two_microphones(machine: NDArray, noise: NDArray, rate: int, room: int = 0) -> NDArray:
    """Mix the two sounds. Each way from a source to a microphone has a direct path and random early reflections.

    Args:
        machine: The machine as the near microphone hears it.
        noise: The noise, of the same length. It reaches both microphones at about this level.
        rate: The sample rate in Hz.
        room: Decides the reflections.

    Returns:
        Samples of shape (length, 2), with the near microphone first.
    """
    from scipy.signal import fftconvolve  # slow to import

    rng, times = np.random.default_rng(room), np.arange(round(_LENGTH * rate)) / rate

    def reflected(sound: NDArray) -> NDArray:
        response = rng.normal(size=len(times)) * np.exp(-times / _DECAY)
        response *= 0.5 / np.linalg.norm(response)
        response[0] = np.sqrt(0.75)
        return fftconvolve(sound, response)[: len(sound)]

    return np.stack([machine + reflected(noise), _FAR_GAIN * reflected(machine) + reflected(noise)], 1)
