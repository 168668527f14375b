"""Short-time spectra and filter banks."""

import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.audio import usable_band
from asd.exporting import is_exporting, needs_float64, suits_numpy
from asd.nn.matrix_fft import power_by_products, sliced_frames


def frames_of(signal: Tensor, length: int, hop: int) -> Tensor:
    """Cut the last dimension into frames, without padding.

    Args:
        signal: Of shape (..., samples), at least one frame long.
        length: The samples in a frame.
        hop: Samples from one frame to the next.

    Returns:
        Frames of shape (..., frames, length).
    """
    return sliced_frames(signal, length, hop) if is_exporting() else signal.unfold(-1, length, hop)


def power_frames(signal: Tensor, window: Tensor, hop: int) -> Tensor:
    """Compute short-time power spectra, without padding.

    Args:
        signal: Of shape (..., samples), at least as long as the window.
        window: The analysis window, whose length is that of the FFT.
        hop: Samples from one frame to the next.

    Returns:
        Power of shape (..., frames, bins).
    """
    return power_of(signal.unfold(-1, len(window), hop) * window)


def power_of(frames: Tensor) -> Tensor:
    """Compute the squared magnitude of each frame's real FFT.

    Args:
        frames: Windowed frames of shape (..., n_fft).

    Returns:
        Power of shape (..., n_fft // 2 + 1).
    """
    spectrum = torch.view_as_real(torch.fft.rfft(frames.double() if needs_float64(frames) else frames)).to(frames.dtype)
    real, imaginary = spectrum[..., 0], spectrum[..., 1]
    return torch.addcmul(real * real, imaginary, imaginary)


def windowed_power(frames: Tensor, window: Tensor) -> Tensor:
    """Do as `power_of` after applying a window, in ways that are quick on a CPU and in an exported graph.

    That graph computes in float32, which the fixed views allow since they ignore all that is 70 dB below the mean.
    Trained networks are more sensitive to rounding, and their spectra are a smaller part of their time.

    Args:
        frames: Of shape (..., frames, n_fft).
        window: The analysis window, of length n_fft.

    Returns:
        Power of shape (..., frames, n_fft // 2 + 1).
    """
    if is_exporting():
        return power_by_products(frames, window)
    frames = frames * window
    if not suits_numpy(frames):
        return power_of(frames)
    squares = torch.view_as_real(torch.fft.rfft(frames)).square_().numpy()
    return torch.from_numpy(squares[..., 0] + squares[..., 1])  # torch's loops over every second value are slow


def decibels(power: Tensor, floor: float = 1e-10) -> Tensor:
    """Convert power to dB.

    Args:
        power: Of any shape.
        floor: It is added before the logarithm.

    Returns:
        Levels of the same shape.
    """
    return 10 * torch.log10(power + floor)


def at_least(signal: Tensor, length: int) -> Tensor:
    """Pad the end of the last dimension with zeros, in a way that exports for any length.

    Args:
        signal: Of any shape.
        length: The least size of the last dimension.

    Returns:
        The padded signal. A longer one is not cut.
    """
    short: Any = length - signal.shape[-1]  # the TorchScript exporter makes each size a tensor
    if not is_exporting() and short <= 0:
        return signal
    missing = short.clamp(min=0) if isinstance(short, Tensor) else torch.sym_max(short, 0)
    return functional.pad(signal, (0, cast(int, missing)))


def warped_bank(n_fft: int, rate: float, count: int, low: float, high: float, knee: float) -> Tensor:
    """Make triangular filters that are evenly spaced at low frequencies and logarithmically at high ones.

    Each filter averages the bins under it and is at least one bin wide, so none is empty.

    Args:
        n_fft: The length of the FFT.
        rate: The sample rate in Hz.
        count: The number of filters.
        low: The lower edge of the first filter, in Hz.
        high: The upper edge of the last filter, in Hz.
        knee: The frequency in Hz around which the spacing changes. 700 gives the mel scale.

    Returns:
        Weights of shape (n_fft // 2 + 1, count).
    """
    edges = knee * torch.linspace(math.log1p(low / knee), math.log1p(high / knee), count + 2).expm1()
    widths = ((edges[2:] - edges[:-2]) / 2).clamp(min=rate / n_fft)
    frequencies = torch.arange(n_fft // 2 + 1) * rate / n_fft
    bank = (1 - (frequencies[:, None] - edges[1:-1]).abs() / widths).clamp(min=0)
    return bank / bank.sum(0)


def median_over_time(series: Tensor) -> Tensor:
    """Take the median of the last dimension, from every fourth frame, since neighbouring frames overlap.

    Args:
        series: Of shape (..., frames).

    Returns:
        The median, of shape (..., 1).
    """
    series = series[..., ::4]
    if suits_numpy(series):  # NumPy's selection is vectorised
        middle = series.shape[-1] // 2
        return torch.from_numpy(np.partition(series.numpy(), middle)[..., middle, None])
    return series.topk((series.shape[-1] + 1) // 2, sorted=False).values.amin(-1, keepdim=True)


class Analyser(nn.Module):
    """Power spectra of one frame length, scaled so that white noise of unit RMS gives 1, and filters for them.

    Args:
        rate: The sample rate.
        seconds: The frames' length, which is rounded to a power of two in samples.
        overlap: How many frames cover each sample.
        *scales: The count and the knee of each filter bank; see `warped_bank`. They lie side by side in `bank`.
    """

    window: Tensor
    bank: Tensor

    def __init__(self, rate: int, seconds: float, overlap: int, *scales: tuple[int, float]) -> None:
        super().__init__()
        n_fft = 2 ** round(math.log2(rate * seconds))
        self.hop = round(rate * seconds / overlap)
        window = torch.hann_window(n_fft)
        banks = [warped_bank(n_fft, rate, count, 10, usable_band(rate), knee) for count, knee in scales]
        self.register_buffer("window", window / window.norm(), persistent=False)
        self.register_buffer("bank", torch.cat(banks, 1), persistent=False)
        self._blocks, first = [], 0
        for block in (block for bank in banks for block in bank.split(max(bank.shape[1] // 4, 16), 1)):
            bins = torch.nonzero(block.any(1))[:, 0].tolist()
            self._blocks.append((slice(bins[0], bins[-1] + 1), slice(first, first := first + block.shape[1])))

    def filtered(self, power: Tensor) -> Tensor:
        """Do as `power @ bank`, without most of the products with its zeros.

        Args:
            power: Of shape (..., bins).

        Returns:
            Power of shape (..., filters).
        """
        return torch.cat([power[..., bins] @ self.bank[bins, filters] for bins, filters in self._blocks], -1)

    def forward(self, waveform: Tensor) -> Tensor:
        """Analyse a batch.

        Args:
            waveform: Of shape (batch, samples).

        Returns:
            Power of shape (batch, frames, bins), before the filters.
        """
        length = len(self.window)
        return windowed_power(frames_of(at_least(waveform, length), length, self.hop), self.window)
