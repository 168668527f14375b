"""Autoencoders over short windows of a spectrogram."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from asd.nn.backbones.base import Backbone, convolution
from asd.nn.spectra import at_least
from asd.parts import with_arguments


class Autoencoder(Backbone):
    """Encodes and decodes windows (count, channels, bins, frames). The embedding is their mean bottleneck."""

    frames: int
    hop: int
    encoder: nn.Module
    decoder: nn.Module

    def forward(self, features: Tensor) -> Tensor:
        """Average the bottleneck over each clip's windows. See `Backbone.forward`."""
        return self.reconstruct(features)[0]

    def for_frames(self, frames: int) -> Backbone:
        """Shorten the windows to the arrays' length. See `Backbone.for_frames`."""
        return with_arguments(self, frames=frames) if frames < self.frames else self

    def reconstruct(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Encode and decode each window of a batch.

        Args:
            features: Of shape (batch, channels, bins, frames).

        Returns:
            The embeddings, of shape (batch, size), and the residuals, of shape (batch, rows, bins). There is a row for
                each frame of each channel of each window.
        """
        batch, _, bins, _ = features.shape
        windows = at_least(features, self.frames).unfold(3, self.frames, self.hop).permute(0, 3, 1, 2, 4).flatten(0, 1)
        codes = self.encoder(windows)
        residuals = windows - self.decoder(codes)[..., :bins, : self.frames]
        return codes.reshape(batch, -1, self.size).mean(1), residuals.mT.reshape(batch, -1, bins)


class DenseAutoencoder(Autoencoder):
    """The official DCASE baseline.

    Args:
        channels: Channels of the features.
        bins: Bins of the features.
        frames: Frames stacked into one input vector.
        width: Units of each hidden layer.
        depth: Hidden layers on either side of the bottleneck.
        bottleneck: Units of the bottleneck.
    """

    def __init__(
        self, channels: int, bins: int, frames: int = 5, width: int = 128, depth: int = 4, bottleneck: int = 8
    ) -> None:
        super().__init__()
        self.frames, self.hop, self.size = frames, 1, bottleneck
        inputs, hidden = channels * bins * frames, [width] * depth
        self.encoder = nn.Sequential(nn.Flatten(), *_dense([inputs, *hidden, bottleneck]))
        self.decoder = nn.Sequential(
            *_dense([bottleneck, *hidden]), nn.Linear(width, inputs), nn.Unflatten(1, (channels, bins, frames))
        )


class ConvAutoencoder(Autoencoder):
    """The convolutional autoencoder of Ribeiro et al. 2020. Each layer halves the bins and the frames.

    Args:
        channels: Channels of the features.
        bins: Bins of the features.
        frames: Frames per window.
        hop: Frames from one window to the next.
        widths: Channels of each convolution of the encoder. The decoder mirrors them.
        bottleneck: Units of the bottleneck.
    """

    def __init__(
        self,
        channels: int,
        bins: int,
        frames: int = 32,
        hop: int = 16,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        bottleneck: int = 40,
    ) -> None:
        super().__init__()
        self.frames, self.hop, self.size = frames, hop, bottleneck
        shrink = 2 ** len(widths)
        core = (widths[-1], math.ceil(bins / shrink), math.ceil(frames / shrink))
        flat = core[0] * core[1] * core[2]
        down = [convolution(inputs, outputs, 3, 2) for inputs, outputs in pairwise([channels, *widths])]
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(flat, bottleneck))
        up = [
            nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1), nn.BatchNorm2d(outputs), nn.ReLU(True))
            for inputs, outputs in pairwise(reversed(widths))
        ]
        last = nn.ConvTranspose2d(widths[0], channels, 3, 2, 1, 1)
        self.decoder = nn.Sequential(nn.Linear(bottleneck, flat), nn.ReLU(True), nn.Unflatten(1, core), *up, last)


def _dense(widths: list[int]) -> list[nn.Module]:
    return [nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU(True)) for a, b in pairwise(widths)]
