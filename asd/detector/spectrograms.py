"""Coarse spectrograms of some normal windows, kept so that an alarm can be explained without the training audio."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from asd.audio import Wave, usable_band
from asd.data import Window, read_windows
from asd.detector.calibration_set import references_of
from asd.nn import Outputs
from asd.nn.spectra import at_least, decibels, power_frames, warped_bank
from asd.scorers import References

SPECTROGRAMS = "(portraits)"
"""Their name among the references of a calibration set, and so in stored files."""
BINS, HOP_SECONDS = 128, 0.032
MOST = 100

_STEP, _LOWEST = 0.5, -70.0  # a stored byte is a step in dB from this far below the window's level; 0 is padding


class CoarseSpectrogram:
    """Makes one section's spectrograms, with 128 bins and a frame every 32 ms.

    Args:
        rate: The sample rate in Hz.
        seconds: The length of a window, which decides how many frames are stored.
    """

    def __init__(self, rate: int, seconds: float) -> None:
        self.rate, self.hop, self.frames = rate, round(rate * HOP_SECONDS), math.ceil(seconds / HOP_SECONDS)
        n_fft = 2 ** round(math.log2(2 * self.hop))
        self.window = torch.hann_window(n_fft) / torch.hann_window(n_fft).norm()
        self.bank = warped_bank(n_fft, rate, BINS, 10, usable_band(rate), 700)
        self.frequencies = (torch.arange(n_fft // 2 + 1) * rate / n_fft @ self.bank).numpy()

    def levels(self, samples: Wave) -> Tensor:
        """Compute a window's spectrogram.

        Args:
            samples: The window's samples, at `rate`.

        Returns:
            Levels of shape (bins, frames), in dB relative to the window's own level.
        """
        waveform = torch.tensor(samples - samples.mean()) / 10 ** (level_of(samples) / 20)
        power = power_frames(at_least(waveform, len(self.window)), self.window, self.hop) @ self.bank
        return decibels(power, 10 ** (_LOWEST / 10)).T

    def pack(self, samples: Wave) -> Outputs:
        """Compute a window's spectrogram, and quantise it for storage in steps of 0.5 dB.

        Args:
            samples: The window's samples, at `rate`.

        Returns:
            The `picture`, as bytes of shape (1, bins, frames), and the window's `level` in dB, of shape (1,).
        """
        steps = ((self.levels(samples) - _LOWEST) / _STEP).round().clamp(1, 255)[:, : self.frames]
        return {"picture": at_least(steps, self.frames).byte()[None], "level": torch.tensor([level_of(samples)])}

    def imitate(self, stored: Outputs) -> Wave:
        """Synthesise noise with the spectrogram and level of a stored window.

        Args:
            stored: Rows of what `pack` gave. The first is used.

        Returns:
            One window of samples, at `rate`.
        """
        power = 10 ** (torch.tensor(unpack(stored["picture"][0])) / 10)
        size = (self.bank / self.bank.sum(1, keepdim=True).clamp(min=1e-9) @ power).sqrt()
        phase = 2 * torch.pi * torch.rand(size.shape, generator=torch.Generator().manual_seed(0))
        sound = torch.istft(torch.polar(size, phase), len(self.window), self.hop, window=self.window)
        return np.resize((sound / sound.std() * 10 ** (stored["level"][0] / 20)).numpy(), self.frames * self.hop)


def level_of(samples: Wave) -> float:
    """Measure a window's level.

    Args:
        samples: Its samples.

    Returns:
        Their variance in dB relative to full scale.
    """
    return 10 * math.log10(float(samples.var()) + 1e-20)


def unpack(picture: Tensor) -> np.ndarray:
    """Undo the quantisation of `CoarseSpectrogram.pack`.

    Args:
        picture: One stored spectrogram, as bytes of shape (bins, frames).

    Returns:
        Its levels in dB as `CoarseSpectrogram.levels` gives them, without the frames of padding.
    """
    return (picture[:, picture[0] > 0].float() * _STEP + _LOWEST).numpy()


def mean_spectrum(levels: np.ndarray) -> np.ndarray:
    """Average a spectrogram's power over time.

    Args:
        levels: In dB, of shape (bins, frames).

    Returns:
        The level of each bin in dB.
    """
    return 10 * np.log10(np.mean(10 ** (levels / 10), 1))


def stored_spectra(pictures: Tensor) -> np.ndarray:
    """Give the `mean_spectrum` of many stored spectrograms at once.

    Args:
        pictures: Bytes of shape (windows, bins, frames).

    Returns:
        Levels of shape (windows, bins).
    """
    powers, steps = 10 ** ((np.arange(256, dtype=np.float32) * _STEP + _LOWEST) / 10), pictures.numpy()
    powers[0] = 0
    return 10 * np.log10(powers[steps].sum(2) / np.count_nonzero(steps[:, :1], axis=2))


def reference_spectrograms(windows: Sequence[Window]) -> References:
    """Make the spectrograms that a detector keeps.

    Args:
        windows: A section's normal windows.

    Returns:
        The packed spectrograms and levels of at most `MOST` windows of each domain, evenly spread.
    """
    domains = [[window for window in windows if (window.clip.domain == "target") == rare] for rare in (False, True)]
    chosen = [window for members in domains if members for window in members[:: math.ceil(len(members) / MOST)]]
    maker = CoarseSpectrogram(windows[0].audio.recorded_rate, windows[0].audio.window)
    rows = [maker.pack(samples) for samples in read_windows(chosen, maker.rate)]
    return references_of(chosen, {name: torch.cat([row[name] for row in rows]) for name in rows[0]})
