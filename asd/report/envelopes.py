"""What a band's level does over time: the rate at which it pulses, a burst, or a pause."""

from typing import NamedTuple, Protocol

import numpy as np

from asd.audio import Wave
from asd.detector.spectrograms import HOP_SECONDS

_FRAME_RATE = 1000
_SLOWEST, _FASTEST, _FEWEST_PULSES = 1.5, 110.0, 4
_PROMINENT = 4.0  # times the amplitude of the envelope's spectrum around a line
_STEP = 0.05  # Hz
_NEW_DB, _DRIFT = 4.0, 0.3  # a healthy rhythm that has only become up to 30% faster or slower is not new
_FAINT = 0.03  # of a band's power; a swing this small may be in healthy sound unseen by a coarse spectrogram
_AROUND = 4  # values of a modulation spectrum on each side of a line


class Rhythm(NamedTuple):
    """A regular change of level."""

    rate: float
    """In Hz."""
    is_sharp: bool
    """Whether the pulses are short against their period, as impacts are."""
    is_new: bool
    """Whether healthy sound has no such rhythm near that rate. Otherwise it has a weaker one."""


class Comparison(Protocol):
    """A band's pulsing beside that of healthy sound."""

    def is_known(self, rate: float) -> bool:
        """Tell whether healthy sound pulses near a rate in Hz."""

    def excess(self, rate: float, drift: float) -> float:
        """Give the dB by which the pulsing at a rate exceeds any healthy one within the share `drift` of that rate."""


class Modulations(NamedTuple):
    """A `Comparison` of modulation spectra in dB, of shape (bands, rates)."""

    own: np.ndarray
    healthy: np.ndarray
    rates: np.ndarray
    weights: np.ndarray
    """How much of each band is marked."""

    def is_known(self, rate: float) -> bool:
        """Look for a healthy line that stands out by as much as a new one must."""
        usual = np.average(self.healthy, 0, self.weights)
        floors = [np.quantile(usual[max(own - _AROUND, 0) : own + _AROUND + 1], 0.4) for own in range(len(usual))]
        return bool(np.interp(_nearby(rate, _DRIFT), self.rates, usual - floors).max() > _NEW_DB)

    def excess(self, rate: float, drift: float) -> float:
        """A new rhythm may lie in any of the bands, and one that healthy sound has must be stronger over them all."""
        nearby = _nearby(rate, drift)
        if drift and self.is_known(rate):  # a line at another rate is split differently between two values
            own, usual = (
                10 * np.log10(self.weights @ (10 ** (part[:, 1:] / 10) + 10 ** (part[:, :-1] / 10)))
                for part in (self.own, self.healthy)
            )
            pairs = (np.searchsorted(self.rates, nearby) - 1).clip(0, len(own) - 1)
            return float(own[pairs[len(pairs) // 2]] - usual[pairs].max())
        return max(
            float(np.interp(rate, self.rates, own) - np.interp(nearby, self.rates, usual).max())
            for own, usual in zip(self.own, self.healthy, strict=True)
        )


class Spectrograms(NamedTuple):
    """A `Comparison` of a band of two coarse spectrograms in dB. Rates above 16 Hz show weakly, as their aliases."""

    own: np.ndarray
    healthy: np.ndarray
    window: np.ndarray
    """The window of each frame."""
    sample_rate: int

    def is_known(self, rate: float) -> bool:
        """Look for a healthy swing that stands out from those at all rates."""
        floor = np.median(_swings(self.healthy, np.linspace(_SLOWEST, 0.5 / HOP_SECONDS, 65)))
        return bool(_swings(self.healthy, _nearby(rate, _DRIFT)).max() > _PROMINENT * floor)

    def excess(self, rate: float, drift: float) -> float:
        """Allow for the frames' smoothing, under which a rhythm would seem to grow as it slows down."""
        nearby = _nearby(rate, drift)
        kept = _amplitudes(self.window**2, nearby / self.sample_rate) + 1e-12
        usual = (_swings(self.healthy, nearby) + _FAINT) * np.maximum(kept[len(kept) // 2] / kept, 1)
        return float(20 * np.log10((_swings(self.own, np.array([rate]))[0] + 1e-9) / usual.max()))


def odd_rhythm(samples: Wave, rate: int, band: tuple[float, float], comparison: Comparison) -> Rhythm | None:
    """Find the strongest rhythm in a band that is new or clearly stronger, from the lines in its envelope's spectrum.

    Args:
        samples: The window.
        rate: Its sample rate.
        band: The lowest and the highest frequency in Hz.
        comparison: The band beside healthy sound.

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
    strongest = next((index for index in candidates if comparison.excess(rates[index], _DRIFT) > _NEW_DB), None)
    if strongest is None:
        return None

    def belongs(near: float) -> bool:
        index = peak(near)
        return (
            bool(lines[index] > 0.3 * lines[strongest]) and is_line(index) and comparison.excess(near, 0) > _NEW_DB / 2
        )

    found = float(rates[strongest])  # it may be an overtone of the rhythm
    orders = range(max(int(found / slowest), 1), 0, -1)
    pulses = found / next(n for n in orders if all(belongs(found * k / n) for k in range(1, min(n, 4))))
    is_sharp = all(lines[peak(pulses * k)] > 0.4 * lines[peak(pulses)] for k in (2, 3))
    # Healthy sound may swell smoothly near that rate and have no impacts, so their overtone tells.
    strikes_anew = is_sharp and not comparison.is_known(2 * pulses) and comparison.excess(2 * pulses, _DRIFT) > _NEW_DB
    return Rhythm(pulses, is_sharp, strikes_anew or not comparison.is_known(pulses))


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


def _nearby(rate: float, drift: float) -> np.ndarray:
    """The rate itself is the middle one."""
    return rate * np.linspace(1 - drift, 1 + drift, 65)


def _swings(levels: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Measure how strongly a band of a spectrogram pulses at each rate, as a share of its mean power."""
    power = (10 ** (levels / 10)).mean(0)
    return _amplitudes(power / power.mean() - 1, rates * HOP_SECONDS)


def _amplitudes(values: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """Give the spectrum at some numbers of cycles per value."""
    return np.abs(np.exp(2j * np.pi * np.outer(cycles, np.arange(len(values)))) @ values) / len(values)
