"""Changed copies of normal windows: harmless ones that must not be flagged, and faulty ones that test the detector."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from asd.audio import Wave, resample, usable_band
from asd.synthetic.signals import Synth, gain, resonance, unit

PROBE_LEVELS = (0, -6, -12, -18, -24, -30)
"""The levels of the self-test's faults, in dB against the window."""


class Kind(IntEnum):
    """What was done to a window. Stored files hold these numbers."""

    UNCHANGED = 0
    HARMLESS = 1
    TONE = 2
    IMPACTS = 3
    LEAK = 4
    TRAINED = 5
    """Nothing, but a network was trained on the window. It can only raise the threshold."""


PROBES = Kind.TONE, Kind.IMPACTS, Kind.LEAK


@dataclass(frozen=True)
class Tolerance:
    """The changes that should raise no alarm, although the training recordings may not hold them.

    Args:
        speed: The largest share by which the machine runs faster or slower.
        colour: The usual size in dB of a smooth change of the frequency response, as when a microphone is replaced.
        echo: The amplitude of the strongest added reflection, as when it is moved.
        background: The level in dB, against the machine, of the loudest new steady noise.
    """

    speed: float = 0.03
    colour: float = 2.5
    echo: float = 0.25
    background: float = -18.0

    def apply(self, samples: Wave, rate: int, number: int) -> Wave:
        """Make a harmless copy: in turn one of another speed, of another microphone and with a background.

        Args:
            samples: A normal window.
            rate: Its sample rate.
            number: Decides the kind of change, and seeds its size.

        Returns:
            The copy, as loud as the window and no longer.
        """
        from scipy import fft  # slow to import, and scoring does not need it

        rng, length = np.random.default_rng(number), len(samples)
        if number % 3 == 0:
            faster = 1 + (-1) ** (number // 3) * rng.uniform(1 / 3, 1) * self.speed
            return np.concatenate(list(resample([samples], round(rate * faster), rate)))[:length]
        size = fft.next_fast_len(length, real=True)
        hertz = fft.rfftfreq(size, 1 / rate).astype(np.float32)
        place = np.log(hertz.clip(min=40) / 40) / np.float32(np.log(hertz[-1] / 40))

        def curve(decibels: float) -> Wave:
            ripples = [float(rng.normal(0, decibels / n)) * np.cos(np.pi * n * place) for n in (1, 2, 3, 4)]
            return 10 ** (np.sum(ripples, 0) / 20)

        if number % 3 == 1:
            echo = rng.uniform(0.4, 1) * self.echo * np.exp(-2j * np.pi * rng.uniform(0.0005, 0.006) * hertz)
            changed = fft.irfft(fft.rfft(samples, size) * curve(self.colour) * (1 + echo), size)[:length]
        else:
            slope = (1 + hertz / 100) ** -rng.uniform(0.5, 1)  # pink to brown, as in a hall; whiter noise is a leak
            noise = fft.irfft(fft.rfft(rng.standard_normal(size, np.float32)) * slope * curve(5), size)[:length]
            changed = samples + noise * (samples.std() / noise.std() * gain(self.background - rng.uniform(0, 6)))
        return _as_loud_as(samples, changed)


def probe_sound(kind: Kind, length: int, rate: int, recorded_rate: int, number: int) -> Wave:
    """Make a fault's sound, of unit RMS.

    Args:
        kind: One of `PROBES`.
        length: Its length in samples.
        rate: Its sample rate.
        recorded_rate: The rate of the training audio, within whose band the sound stays.
        number: 0, 1 or 2, for a low, a middle and a high one.

    Returns:
        A tone, 6 to 14 impacts a second, or the hiss of a leak.
    """
    synth, band = Synth(np.random.default_rng(number), rate, length), min(usable_band(min(rate, recorded_rate)), 7500)
    if kind == Kind.TONE:
        return synth.tone(band * (0.06, 0.17, 0.45)[number]).astype(np.float32)
    noise = synth.noise(lambda hertz: resonance(hertz, band * (0.3, 0.45, 0.65)[number], 0.4))
    if kind == Kind.IMPACTS:
        times = np.arange(0.02, length / rate, 1 / (6, 10, 14)[number])
        noise = unit(synth.strikes(times, np.ones(len(times)), 0.003, noise))
    return noise.astype(np.float32)


def with_fault(samples: Wave, sound: Wave, level: float) -> Wave:
    """Add a fault's sound to a window.

    Args:
        samples: A normal window.
        sound: What `probe_sound` gave.
        level: The fault's level in dB against the window.

    Returns:
        The sum, as loud as the window, so that it cannot be detected by its level alone.
    """
    return _as_loud_as(samples, samples + sound * float(samples.std() * gain(level)))


def _as_loud_as(samples: Wave, changed: np.ndarray) -> Wave:
    return (changed * (samples.std() / max(changed.std(), 1e-20))).astype(np.float32)
