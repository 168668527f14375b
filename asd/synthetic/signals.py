"""Elementary sounds, each of unit RMS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Signal = NDArray[np.float64]


def gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def unit(signal: Signal) -> Signal:
    return signal / max(float(np.sqrt(np.mean(signal**2))), 1e-12)


def resonance(frequency: Signal, centre: float, octaves: float) -> Signal:
    """A bell curve over log frequency."""
    return np.exp(-0.5 * (np.log2(np.maximum(frequency, 1) / centre) / octaves) ** 2)


@dataclass
class Synth:
    """Draws sounds of one length from one random stream."""

    rng: np.random.Generator
    rate: int
    samples: int

    @property
    def time(self) -> Signal:
        return np.arange(self.samples, dtype=np.float64) / self.rate

    def noise(self, response: Callable[[Signal], Signal]) -> Signal:
        """Gaussian noise with the given amplitude response."""
        frequency = np.fft.rfftfreq(self.samples, 1 / self.rate).astype(np.float64)
        spectrum = self.rng.normal(size=len(frequency)) + 1j * self.rng.normal(size=len(frequency))
        return unit(np.fft.irfft(spectrum * response(frequency), self.samples))

    def wander(self, per_second: float = 1) -> Signal:
        """A slow random curve of deviation about 1."""
        knots = np.arange(0, self.samples / self.rate + 1 / per_second, 1 / per_second)
        return np.interp(self.time, knots, self.rng.normal(size=len(knots)))

    def tone(self, frequency: float, clock: Signal | None = None) -> Signal:
        time = self.time if clock is None else clock
        turns = frequency * time + self.rng.random()
        return np.sqrt(2) * np.sin(2 * np.pi * (turns - np.floor(turns)), dtype=np.float32)  # float32 is far quicker

    def strikes(self, times: Signal, sizes: Signal, decay: float, ring: Signal) -> Signal:
        """`ring` under an envelope that jumps at each time and decays; a strike of size 1 starts at its RMS."""
        envelope = np.zeros(self.samples)
        shape = np.exp(-np.arange(round(6 * decay * self.rate)) / (decay * self.rate))
        for start, size in zip(np.round(times * self.rate).astype(int), sizes, strict=True):
            if 0 <= start < self.samples:
                envelope[start : start + len(shape)] += size * shape[: self.samples - start]
        return envelope * ring
