"""Dense layers, for precomputed features."""

from itertools import pairwise

from torch import Tensor, nn

from asd.nn.backbones.base import Backbone, statistics_pooling
from asd.nn.frontends import FEW_FRAMES
from asd.parts import with_arguments


class MLP(Backbone):
    """Dense layers on every value of a small array, or on each bin's mean and deviation over the frames.

    Args:
        channels: Channels of the features.
        bins: Bins of the features.
        width: Units of each hidden layer.
        depth: The number of hidden layers.
        size: The size of the embedding.
        dropout: Dropout after each hidden layer.
        frames: Take arrays of exactly this many frames whole. The task sets it for small precomputed arrays.
    """

    def __init__(
        self,
        channels: int,
        bins: int,
        width: int = 512,
        depth: int = 2,
        size: int = 128,
        dropout: float = 0.0,
        frames: int | None = None,
    ) -> None:
        super().__init__()
        self.size, self.frames = size, frames
        widths = [channels * bins * (frames or 2), *[width] * depth]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.layers.extend([nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(dropout)])
        self.layers.append(nn.Linear(widths[-1], size))

    def for_frames(self, frames: int) -> Backbone:
        """Take small arrays whole. See `Backbone.for_frames`."""
        return with_arguments(self, frames=frames) if frames <= FEW_FRAMES else self

    def forward(self, features: Tensor) -> Tensor:
        """Embed a batch of features. See `Backbone.forward`."""
        return self.layers(features.flatten(1) if self.frames else statistics_pooling(features.flatten(1, 2)))
