"""A network that analyses a clip at several resolutions at once."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from asd.errors import UnsuitableDataError
from asd.nn.backbones.base import Backbone, Residual, convolution
from asd.nn.spectra import at_least, decibels, power_frames


class MultiResolution(Backbone):
    """A whole-clip spectrum branch beside one STFT branch per FFT length. Use it with the `Waveform` front end.

    Args:
        channels: Channels of the features. Only the first is used.
        bins: Bins of the features. It must be 1.
        n_ffts: FFT length of each STFT branch.
        spectrum_fft: FFT length of the spectrum, which is averaged over the clip so that any length fits.
        width: Channels of a branch's first layer.
        branch_size: Size of each branch's part of the embedding.
    """

    window: Tensor

    def __init__(
        self,
        channels: int,
        bins: int,
        n_ffts: Sequence[int] = (256, 1024, 4096),
        spectrum_fft: int = 16384,
        width: int = 16,
        branch_size: int = 128,
    ) -> None:
        super().__init__()
        if bins != 1:
            raise UnsuitableDataError(
                "MultiResolution makes its own spectra, so it needs audio and the front end asd.nn.Waveform"
            )
        self.size = branch_size * (len(n_ffts) + 1)
        self.register_buffer("window", torch.hann_window(spectrum_fft), persistent=False)
        self.branches = nn.ModuleList(_STFTBranch(n_fft, width, branch_size) for n_fft in n_ffts)
        self.spectrum = nn.Sequential(nn.BatchNorm1d(1))
        length = spectrum_fft // 2 + 1
        for inputs, kernel, stride in (1, 64, 16), (4 * width, 16, 4), (4 * width, 8, 4):
            self.spectrum.extend([nn.Conv1d(inputs, 4 * width, kernel, stride, bias=False), nn.ReLU(True)])
            length = (length - kernel) // stride + 1
        self.spectrum.extend([nn.Flatten(), nn.Linear(4 * width * length, branch_size, bias=False)])
        self.spectrum.extend([nn.BatchNorm1d(branch_size), nn.ReLU(), nn.Linear(branch_size, branch_size, bias=False)])

    def forward(self, features: Tensor) -> Tensor:
        """Scale each waveform to unit RMS, and concatenate the branches' outputs. See `Backbone.forward`."""
        waveform = features[:, 0, 0].float()
        waveform = waveform * (waveform.square().mean(1, keepdim=True) + 1e-20).rsqrt()
        power = power_frames(at_least(waveform, len(self.window)), self.window, len(self.window) // 2).mean(1)
        spectrum = _through(self.spectrum, decibels(power, 1e-4)[:, None])
        return torch.cat([spectrum, *(branch(waveform) for branch in self.branches)], 1)


class _STFTBranch(nn.Module):
    """A small ResNet on a spectrogram less its mean over time, which the spectrum branch already has."""

    window: Tensor

    def __init__(self, n_fft: int, width: int, size: int) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(n_fft), persistent=False)
        widths = [width, width, 2 * width, 4 * width, 8 * width]
        self.body = nn.Sequential(
            nn.BatchNorm2d(1),
            convolution(1, width, 7, 2),
            nn.MaxPool2d(3, 2, 1),
            *(Residual(inputs, outputs, 2) for inputs, outputs in pairwise(widths)),
        )
        self.project = nn.Sequential(nn.BatchNorm1d(widths[-1]), nn.Linear(widths[-1], size, bias=False))

    def forward(self, waveform: Tensor) -> Tensor:
        power = power_frames(at_least(waveform, len(self.window)), self.window, len(self.window) // 2)
        levels = decibels(power, 1e-5).mT[:, None]
        norm, stem, *stages = self.body
        maps = _through([norm, *stem.children(), *stages], levels - levels.mean(3, keepdim=True))
        return self.project(maps.amax((2, 3)))


def _through(layers: Iterable[nn.Module], features: Tensor) -> Tensor:
    norm, first, *rest = layers
    features = _first_layers(norm, first, features)
    for layer in rest:
        features = layer(features)
    return features


def _first_layers(norm: Any, layer: Any, features: Tensor) -> Tensor:
    """Compute `layer(norm(features))` for one channel, with the same gradients in half of a training step's time.

    The gradient of a convolution's input is very slow for one channel, and only the norm's scale and shift need it.
    The convolution is linear, so they can act on its kernel instead, as a factor that is 1 and a term that is 0.
    """
    normed = norm(features)
    if not norm.training or features.requires_grad:
        return layer(normed)
    factor = norm.weight / norm.weight.detach()
    term = norm.bias - norm.bias.detach() * factor
    convolve = partial(torch.conv2d if features.ndim == 4 else torch.conv1d, stride=layer.stride, padding=layer.padding)
    return convolve(normed.detach(), layer.weight * factor) + convolve(torch.ones_like(normed[:1]), layer.weight * term)
