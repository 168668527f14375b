"""The contract of a backbone, and layers that several share."""

import torch
from torch import Tensor, nn

from asd.parts import Part


class Backbone(Part):
    """Turns features (batch, channels, bins, frames) into an embedding (batch, size), for any number of frames.

    The constructor's first two arguments are `channels` and `bins`; the task fills them in from the front end.
    """

    size: int

    def forward(self, features: Tensor) -> Tensor:
        """Embed a batch.

        Args:
            features: Of shape (batch, channels, bins, frames).

        Returns:
            Embeddings of shape (batch, size).
        """
        raise NotImplementedError

    def for_frames(self, frames: int) -> "Backbone":
        """Adapt the backbone to precomputed arrays, which all have one length.

        Args:
            frames: That length.

        Returns:
            The backbone itself, or a new one whose windows are no longer than the arrays.
        """
        return self


def statistics_pooling(series: Tensor) -> Tensor:
    """Pool over time by the mean and the standard deviation.

    Args:
        series: Of shape (batch, channels, frames).

    Returns:
        The means followed by the deviations, of shape (batch, 2 * channels).
    """
    mean = series.float().mean(-1, keepdim=True)
    return torch.cat([mean[..., 0], ((series - mean).square().mean(-1) + 1e-5).sqrt()], 1)


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int | tuple[int, int] = 1) -> nn.Sequential:
    """Make a padded 2-D convolution with BatchNorm and ReLU.

    Args:
        inputs: Input channels.
        outputs: Output channels.
        kernel: The side of the square kernel.
        stride: The stride, or one for the bins and one for the frames.

    Returns:
        The three layers.
    """
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class Residual(nn.Module):
    """ResNet's basic block.

    Args:
        inputs: Input channels.
        outputs: Output channels.
        stride: The stride, or one for the bins and one for the frames.
    """

    def __init__(self, inputs: int, outputs: int, stride: int | tuple[int, int] = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(inputs, outputs, 3, stride), convolution(outputs, outputs)[:2])
        self.skip = nn.Sequential()
        if inputs != outputs or stride != 1:
            # Subsampling comes first because oneDNN crashes on a strided 1x1 convolution of few channels.
            self.skip.extend([nn.MaxPool2d(1, stride), *convolution(inputs, outputs, 1)[:2]])

    def forward(self, maps: Tensor) -> Tensor:
        """Add the two convolutions' output to the skip connection.

        Args:
            maps: Of shape (batch, inputs, bins, frames).

        Returns:
            Maps with `outputs` channels, whose bins and frames are divided by the stride.
        """
        return torch.relu(self.body(maps) + self.skip(maps))
