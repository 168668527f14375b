"""Elementary signals. Noise and tones have unit RMS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Signal = NDArray[np.float64]


def gain(decibels: float) -> float:
    """Convert a level to a factor.

    Args:
        decibels: The level in dB.

    Returns:
        The ratio of amplitudes.
    """
    return float(10 ** (decibels / 20))


def unit(signal: Signal) -> Signal:
    """Normalise a signal.

    Args:
        signal: Any samples.

    Returns:
        The samples scaled to an RMS of 1. Silence stays silent.
    """
    return signal / max(float(np.sqrt(np.mean(signal**2))), 1e-12)


def resonance(frequency: Signal, centre: float, octaves: float) -> Signal:
    """Evaluate a Gaussian curve over log frequency.

    Args:
        frequency: The frequencies in Hz.
        centre: The frequency of the peak in Hz.
        octaves: The curve's standard deviation in octaves.

    Returns:
        The amplitude response at each frequency, which is 1 at the peak.
    """
    return np.exp(-0.5 * (np.log2(np.maximum(frequency, 1) / centre) / octaves) ** 2)


@dataclass
class Synth:
    """Generates signals of one length from one random stream.

    Args:
        rng: The random stream.
        rate: The sample rate in Hz.
        samples: The length of every signal.
    """

    rng: np.random.Generator
    rate: int
    samples: int

    @property
    def time(self) -> Signal:
        """The time of each sample in seconds."""
        return np.arange(self.samples, dtype=np.float64) / self.rate

    def noise(self, response: Callable[[Signal], Signal]) -> Signal:
        """Generate filtered Gaussian noise.

        Args:
            response: Gives the amplitude response at frequencies in Hz.

        Returns:
            Noise of unit RMS.
        """
        frequency = np.fft.rfftfreq(self.samples, 1 / self.rate).astype(np.float64)
        spectrum = self.rng.normal(size=len(frequency)) + 1j * self.rng.normal(size=len(frequency))
        return unit(np.fft.irfft(spectrum * response(frequency), self.samples))

    def wander(self, per_second: float = 1) -> Signal:
        """Generate a slow random curve, by linear interpolation between Gaussian values.

        Args:
            per_second: How many values are drawn per second.

        Returns:
            A value for each sample, with a standard deviation of about 1.
        """
        knots = np.arange(0, self.samples / self.rate + 1 / per_second, 1 / per_second)
        return np.interp(self.time, knots, self.rng.normal(size=len(knots)))

    def tone(self, frequency: float, clock: Signal | None = None) -> Signal:
        """Generate a sine of random phase.

        Args:
            frequency: Its frequency in Hz.
            clock: The time of each sample in seconds, in place of `time`. An uneven one varies the frequency.

        Returns:
            A tone of unit RMS.
        """
        time = self.time if clock is None else clock
        turns = frequency * time + self.rng.random()
        return np.sqrt(2) * np.sin(2 * np.pi * (turns - np.floor(turns)), dtype=np.float32)  # float32 is far quicker

    def strikes(self, times: Signal, sizes: Signal, decay: float, ring: Signal) -> Signal:
        """Generate impacts, as a carrier under an envelope that jumps at each onset and decays exponentially.

        Args:
            times: The onsets in seconds. Those outside the signal are ignored.
            sizes: The envelope's jump at each onset. A strike of size 1 starts at the carrier's RMS.
            decay: The envelope's time constant in seconds.
            ring: The carrier, as long as the signal.

        Returns:
            The samples.
        """
        envelope = np.zeros(self.samples)
        shape = np.exp(-np.arange(round(6 * decay * self.rate)) / (decay * self.rate))
        for start, size in zip(np.round(times * self.rate).astype(int), sizes, strict=True):
            if 0 <= start < self.samples:
                envelope[start : start + len(shape)] += size * shape[: self.samples - start]
        return envelope * ring
