"""What a band's level does over time: the rate at which it pulses, a burst, or a pause."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asd.audio import Wave
from asd.detector.spectrograms import HOP_SECONDS

_FRAME_RATE = 1000
_SLOWEST, _FASTEST, _FEWEST_PULSES = 1.5, 110.0, 4
_PROMINENT = 4.0  # times the amplitude of the envelope's spectrum around a line
_STEP = 0.05  # Hz
_NEW_DB, _DRIFT = 4.0, 0.3  # a healthy rhythm that has only become up to 30% faster or slower is not new


class Rhythm(NamedTuple):
    """A regular change of level."""

    rate: float
    """In Hz."""
    is_sharp: bool
    """Whether the pulses are short against their period, as impacts are."""


def new_rhythm(
    samples: Wave, rate: int, band: tuple[float, float], excess: Callable[[float, float], float]
) -> Rhythm | None:
    """Find the strongest rhythm in a band that healthy sound lacks, from the lines in its envelope's spectrum.

    Args:
        samples: The window.
        rate: Its sample rate.
        band: The lowest and the highest frequency in Hz.
        excess: Takes a rate and a share of it. It gives the dB by which the pulsing at that rate exceeds any within
            that share in healthy sound.

    Returns:
        The rhythm, or None if there is no clear one.
    """
    seconds, spectrum = len(samples) / rate, np.fft.rfft(samples)
    low, high = (round(hertz * seconds) for hertz in band)
    size = max(round(_FRAME_RATE * seconds), high - low)
    power = np.abs(np.fft.ifft(spectrum[low:high], size)) ** 2
    envelope = np.log1p(power / (3 * np.median(power) + 1e-30))  # so that a few loud strikes do not hide the lines
    padded = max(round(size / seconds / _STEP), size)
    lines = np.abs(np.fft.rfft((envelope - envelope.mean()) * np.hanning(size), padded))
    rates = np.fft.rfftfreq(padded, seconds / size)

    def peak(near: float) -> int:
        first, last = np.searchsorted(rates, [near - 0.5 / seconds, near + 0.5 / seconds])
        return int(first + lines[first : last + 1].argmax())

    def is_line(index: int) -> bool:
        around = np.abs(rates - rates[index]) < max(10 / seconds, 0.5 * rates[index])
        return bool(lines[index] > _PROMINENT * np.quantile(lines[around], 0.4))

    slowest = max(_SLOWEST, _FEWEST_PULSES / seconds)
    inner = np.flatnonzero((rates >= slowest) & (rates <= min(_FASTEST, band[1] - band[0])))
    tops = inner[(lines[inner] > lines[inner - 1]) & (lines[inner] >= lines[inner + 1])]
    candidates = (index for index in tops[np.argsort(-lines[tops])][:24] if is_line(index))
    strongest = next((index for index in candidates if excess(rates[index], _DRIFT) > _NEW_DB), None)
    if strongest is None:
        return None

    def belongs(near: float) -> bool:
        index = peak(near)
        return bool(lines[index] > 0.3 * lines[strongest]) and is_line(index) and excess(near, 0) > _NEW_DB / 2

    found = float(rates[strongest])  # it may be an overtone of the rhythm
    orders = range(max(int(found / slowest), 1), 0, -1)
    pulses = found / next(n for n in orders if all(belongs(found * k / n) for k in range(1, min(n, 4))))
    return Rhythm(pulses, all(lines[peak(pulses * k)] > 0.4 * lines[peak(pulses)] for k in (2, 3)))


def pulsing(levels: np.ndarray, rates: np.ndarray) -> float:
    """Measure how strongly a band of a stored spectrogram pulses. Rates above 16 Hz show weakly, as their aliases.

    Args:
        levels: The band in dB, of shape (bins, frames).
        rates: Some rates in Hz.

    Returns:
        The largest swing at any of them, as a share of the band's mean power.
    """
    power = (10 ** (levels / 10)).mean(0)
    waves = np.exp(2j * np.pi * np.outer(rates, np.arange(len(power)) * HOP_SECONDS))
    return float(np.abs(waves @ (power / power.mean() - 1)).max() / len(power))


def burst(levels: np.ndarray, healthy: np.ndarray) -> tuple[float, float] | None:
    """Find the stretch in which a band is louder than the healthy window ever is.

    Args:
        levels: The band in dB, of shape (bins, frames).
        healthy: The healthy window's, at the same gain.

    Returns:
        Its start and end in seconds, or None if there is none or it takes more than half of the window.
    """
    own, usual = (
        10 * np.log10((10 ** ((part - np.median(healthy, 1)[:, None]) / 10)).mean(0)) for part in (levels, healthy)
    )
    frames = np.flatnonzero(own > max(usual.max() + 2, own.max() - 12))
    if not len(frames) or frames[-1] - frames[0] > len(own) / 2:
        return None
    return (frames[0] + 0.5) * HOP_SECONDS, (frames[-1] + 1.5) * HOP_SECONDS


def longest_pause(levels: np.ndarray) -> tuple[float, float]:
    """Find the longest stretch without a strike.

    Args:
        levels: A spectrogram in dB, of shape (bins, frames).

    Returns:
        Its start and end in seconds.
    """
    loudness = levels.mean(0)
    usual, strike = np.quantile(loudness, [0.3, 0.97])
    strikes = np.r_[-1, np.flatnonzero(loudness > (usual + strike) / 2), len(loudness)]
    longest = np.diff(strikes).argmax()
    return (strikes[longest] + 1) * HOP_SECONDS, (strikes[longest + 1] + 1) * HOP_SECONDS
