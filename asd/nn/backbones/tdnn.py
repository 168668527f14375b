"""The x-vector network (Snyder et al. 2018)."""

from torch import Tensor, nn

from asd.nn.backbones.base import Backbone, statistics_pooling


class TDNN(Backbone):
    """Five dilated 1-D layers, mean and deviation pooling, and two dense layers.

    Args:
        channels: Channels of the features.
        bins: Bins of the features.
        width: Channels of the first four layers, and the size of the embedding.
        last_width: Channels of the layer that is pooled.
    """

    def __init__(self, channels: int, bins: int, width: int = 512, last_width: int = 1500) -> None:
        super().__init__()
        self.size = width
        widths = [channels * bins, width, width, width, width, last_width]
        self.frames = nn.Sequential()
        for index, (kernel, dilation) in enumerate([(5, 1), (3, 2), (3, 3), (1, 1), (1, 1)]):
            layer = nn.Conv1d(widths[index], widths[index + 1], kernel, padding="same", dilation=dilation)
            self.frames.append(nn.Sequential(layer, nn.ReLU(True), nn.BatchNorm1d(widths[index + 1])))
        self.dense = nn.Sequential(
            nn.Linear(2 * last_width, width), nn.ReLU(True), nn.BatchNorm1d(width), nn.Linear(width, width)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Embed a batch of features. See `Backbone.forward`."""
        return self.dense(statistics_pooling(self.frames(features.flatten(1, 2))))
