"""Inputs in which some cells are made healthy, for networks whose outputs do not show where a score comes from."""

import numpy as np
import soxr
import torch
from torch import Tensor

from asd.audio import Wave
from asd.detector.section import SectionDetector
from asd.detector.spectrograms import level_of, mean_spectrum
from asd.nn.frontends import FEW_FRAMES
from asd.nn.spectra import decibels
from asd.report.healthy import Healthy
from asd.report.masking import Mask, View, gain_offset


class AudioRepair:
    """Gives each masked band the healthy window's levels: its loudest frame that of the loudest one, and so on.

    Args:
        section: The detector.
        samples: The window, at the rate of the section's spectrograms.
        healthy: The nearest healthy window.
        edges: The edges of the cells in Hz.
    """

    def __init__(self, section: SectionDetector, samples: Wave, healthy: Healthy, edges: np.ndarray) -> None:
        self.section, self.samples, self.healthy, self.edges = section, samples, healthy, edges
        self.levels = section.spectrogram.levels(samples).numpy()
        self.level_change = level_of(samples) - healthy.level
        differences = mean_spectrum(self.levels) - mean_spectrum(healthy.levels)
        self.offset = gain_offset(differences, self.level_change)
        self.changes = differences + self.offset
        """Each bin's mean level in dB against the healthy window's, apart from the gain of the whole sound."""
        self._prepared: tuple[Tensor, Tensor] | None = None

    def __call__(self, mask: Mask) -> Tensor:
        """Apply a mask.

        Args:
            mask: What is made healthy.

        Returns:
            The samples at the networks' rate, as a batch of one.
        """
        maker, size = self.section.spectrogram, len(self.section.spectrogram.window)
        spectra, gains = self._prepared = self._prepared or self._prepare()
        cells = np.searchsorted(self.edges, np.fft.rfftfreq(size, 1 / maker.rate)).clip(1, len(mask.cells)) - 1
        spectra = torch.where(torch.tensor(mask.cells[cells])[:, None], spectra * gains, spectra)
        sound = torch.istft(spectra, size, size // 4, window=maker.window, length=len(self.samples)).numpy()
        sound = sound * 10 ** (mask.level * (self.offset - self.level_change) / 20)
        return torch.tensor(soxr.resample(sound, maker.rate, self.section.sample_rate), dtype=torch.float32)[None]

    def _prepare(self) -> tuple[Tensor, Tensor]:
        """Give the short-time spectra, and the factor that makes each of their values healthy."""
        maker, size = self.section.spectrogram, len(self.section.spectrogram.window)
        sound = torch.tensor(self.samples)
        spectra = torch.stft(sound, size, size // 4, window=maker.window, pad_mode="constant", return_complex=True)
        levels = decibels(maker.bank.T @ spectra.abs().square() / 10 ** (level_of(self.samples) / 10), 1e-7)
        quantiles = np.quantile(self.healthy.levels, (np.arange(levels.shape[1]) + 0.5) / levels.shape[1], axis=1)
        wanted = torch.tensor(quantiles.T - self.offset).float().gather(1, levels.argsort(1).argsort(1))
        spread = maker.bank / maker.bank.sum(1, keepdim=True).clamp(min=1e-9)
        return spectra, 10 ** (spread @ (wanted - levels) / 20)


def healthy_array(values: np.ndarray, view: View) -> np.ndarray:
    """Rebuild the healthy array that the default's scorer compared an array of features with.

    Args:
        values: The features, as bins by frames.
        view: Their `ArrayViews` embedding.

    Returns:
        The neighbours' values. For a long array it is the array itself, with the neighbours' mean and deviation.
    """
    own, healthy = (part.reshape(-1, len(values)).T.numpy() for part in (view.values, view.healthy))
    if values.shape[1] <= FEW_FRAMES:
        return healthy
    return (values - own[:, :1]) / own[:, 1:].clip(min=1e-12) * healthy[:, 1:] + healthy[:, :1]
