"""Synthesising a machine's sound with background noise."""

from dataclasses import dataclass

import numpy as np

from asd.synthetic.faults import CYCLE_FAULTS, FAULTS, Fault, overlay, size_of
from asd.synthetic.signals import Signal, Synth, gain, resonance, unit

MACHINES = {"tonal": (0, -8, None), "impulsive": (-12, -10, 0), "broadband": (-12, 0, None)}
"""The level in dB of each machine's tones, flow noise and strikes."""

SPEEDS = {"low": 0.85, "mid": 1.0, "high": 1.15, "top": 1.3}
BACKGROUNDS = {"hall": (0.7, 500.0), "yard": (0.9, 1500.0), "shop": (0.5, 250.0)}
"""Each background's spectral slope and the frequency of its hump."""

_RMS = 0.02


@dataclass(frozen=True)
class Condition:
    """What may differ between normal clips."""

    speed: str = "mid"
    background: str = "hall"
    snr: float = 6.0
    """The machine's level above the background, in dB. Each clip differs from it by up to 2 dB."""


class Machine:
    """One section of a machine. Sections share a design and differ in speed, tones and resonances.

    Args:
        kind: `tonal`, `impulsive` or `broadband`.
        section: The section's number, from 0.
        seed: Decides the design and each section's differences from it.
    """

    def __init__(self, kind: str, section: int = 0, seed: int = 0) -> None:
        design = np.random.default_rng([seed, list(MACHINES).index(kind)])
        build = np.random.default_rng([seed, list(MACHINES).index(kind), section + 1])
        self.kind = kind
        self.fundamental = design.uniform(90, 160) * build.uniform(0.9, 1.1)
        self.harmonics = 10 ** ((design.normal(0, 4, 14) + build.normal(0, 3, 14)) / 20) / np.arange(1, 15) ** 0.7
        self.resonances = design.uniform([400, 1200, 3000], [900, 2400, 5500]) * build.uniform(0.85, 1.15, 3)
        self.period = design.uniform(0.45, 0.8) * build.uniform(0.9, 1.1)

    @property
    def faults(self) -> list[str]:
        """The kinds of fault that this machine can have."""
        return [kind for kind in FAULTS if self.kind == "impulsive" or kind not in CYCLE_FAULTS]

    def record(
        self,
        rng: np.random.Generator,
        seconds: float = 10,
        rate: int = 16000,
        condition: Condition | None = None,
        fault: Fault | None = None,
    ) -> Signal:
        """Synthesise one clip.

        Args:
            rng: The source of all that varies from clip to clip.
            seconds: The clip's length.
            rate: The sample rate in Hz.
            condition: The speed and the background. By default it is `Condition()`.
            fault: The fault, or None for a normal clip.

        Returns:
            The samples, in which the machine has an RMS of about 0.02.
        """
        condition = condition or Condition()
        synth = Synth(rng, rate, round(seconds * rate))
        speed = SPEEDS[condition.speed] * (1 + rng.normal(0, 0.003))
        tones, flow, strikes = MACHINES[self.kind]
        sound = gain(tones) * self._tones(synth, speed, fault) + gain(flow) * self._flow(synth, speed)
        if strikes is not None:
            sound += gain(strikes) * self._cycles(synth, speed, fault)
        if fault:
            sound = overlay(sound, fault, synth)
        sound += gain(rng.uniform(-2, 2) - condition.snr) * _background(synth, condition.background)
        return _RMS * gain(rng.uniform(-1, 1) + rng.choice([-1, 1]) * size_of(fault, "level")) * sound

    def _tones(self, synth: Synth, speed: float, fault: Fault | None) -> Signal:
        clock = np.cumsum(1 + 0.001 * synth.wander()) / synth.rate
        frequencies = self.fundamental * speed * np.arange(1, len(self.harmonics) + 1)
        frequencies[np.argmax(self.harmonics)] *= 1 + size_of(fault, "shift")
        sizes = self.harmonics * 10 ** (synth.rng.normal(0, 0.7, len(frequencies)) / 20)
        return unit(np.sum([size * synth.tone(f, clock) for f, size in zip(frequencies, sizes, strict=True)], axis=0))

    def _flow(self, synth: Synth, speed: float) -> Signal:
        noise = synth.noise(lambda f: (0.3 + self._body(f, 0.3)) / (1 + f / (1500 * speed)))
        return noise * (1 + 0.1 * synth.tone(self.fundamental * speed / 7))

    def _body(self, frequency: Signal, octaves: float) -> Signal:
        return np.sum([resonance(frequency, centre, octaves) for centre in self.resonances], axis=0)

    def _cycles(self, synth: Synth, speed: float, fault: Fault | None) -> Signal:
        """Each cycle is a strike, and a softer one a quarter of a period later."""
        rng, period, seconds = synth.rng, self.period / speed, synth.samples / synth.rate
        times = np.arange(-rng.uniform(0, period), seconds, period)
        times += rng.normal(0, 0.01 * period, len(times))
        sizes = 10 ** (rng.normal(0, 1, len(times)) / 20)
        chosen = np.argmin(np.abs(times - rng.uniform(0.3, 0.6) * seconds))
        sizes[chosen] *= 1 - size_of(fault, "missing")
        times[chosen] += period * size_of(fault, "late")
        ring, decay = synth.noise(lambda f: 0.1 + self._body(f, 0.12)), 0.012
        sound = synth.strikes(np.r_[times, times + period / 4], np.r_[sizes, sizes / 2], decay, ring)
        return sound / np.sqrt(1.25 * decay / 2 / period)  # a healthy machine's RMS


def _background(synth: Synth, name: str) -> Signal:
    """Make coloured noise of slowly varying level, with mains hum and occasional low-frequency transients."""
    rng, seconds = synth.rng, synth.samples / synth.rate
    slope, hump = BACKGROUNDS[name]
    slope, hump = slope + rng.normal(0, 0.04), hump * rng.uniform(0.9, 1.1)
    noise = synth.noise(lambda f: (1 + resonance(f, hump, 0.6)) / (1 + f / 100) ** slope)
    times, centre = rng.uniform(0, seconds, rng.poisson(0.1 * seconds)), rng.uniform(150, 1200)
    thuds = synth.strikes(
        times, rng.uniform(0.5, 1.5, len(times)), 0.15, synth.noise(lambda f: resonance(f, centre, 1))
    )
    return noise * 10 ** (synth.wander() / 20) + thuds + rng.uniform(0, 0.15) * synth.tone(100)
