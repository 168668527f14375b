"""The fully convolutional network of Hu et al. 2020."""

from torch import Tensor, nn

from asd.nn.backbones.base import Backbone, convolution
from asd.nn.spectra import at_least


class FCNN(Backbone):
    """Three stages of stacked convolutions with pooling, then channel attention and global pooling.

    Args:
        channels: Channels of the features.
        bins: Bins of the features. The network takes any number.
        width: Channels of the first stage. Each later stage doubles them.
        dropout: Dropout between the convolutions of the last stage.
    """

    def __init__(self, channels: int, bins: int, width: int = 48, dropout: float = 0.3) -> None:
        super().__init__()
        self.size = size = 4 * width
        self.stages = nn.Sequential(
            nn.BatchNorm2d(channels),
            convolution(channels, width, 5, 2),
            convolution(width, width),
            nn.MaxPool2d(2),
            convolution(width, 2 * width),
            convolution(2 * width, 2 * width),
            nn.MaxPool2d(2, padding=1),
            convolution(2 * width, size),
            nn.Dropout2d(dropout),
            convolution(size, size),
            nn.Dropout2d(dropout),
            convolution(size, size),
            convolution(size, size),
            nn.MaxPool2d(2, padding=1),
            convolution(size, size, 1),
        )
        self.attention = nn.Sequential(nn.Linear(size, size // 2), nn.ReLU(), nn.Linear(size // 2, size))

    def forward(self, features: Tensor) -> Tensor:
        """Embed a batch of features. See `Backbone.forward`."""
        maps = self.stages(at_least(features, 3))
        mean = maps.mean((2, 3))
        return mean * (self.attention(mean) + self.attention(maps.amax((2, 3)))).sigmoid()
