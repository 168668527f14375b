"""ResNet-Conformer: residual stages over frequency, then attention over time."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.nn.backbones.base import Backbone, Residual, convolution, statistics_pooling


class ResNetConformer(Backbone):
    """Residual stages that pool frequency only, Conformer blocks, then mean and deviation pooling.

    Args:
        channels: Channels of the features.
        bins: Bins of the features.
        stages: Width of each residual stage. A stage has two blocks and halves the bins.
        width: Width of the Conformer blocks.
        blocks: Number of Conformer blocks.
        heads: Attention heads per block.
        dropout: Dropout inside the Conformer blocks.
        positions: Make attention depend on the distance between two frames, through rotary position embeddings.
    """

    if_absent: ClassVar[dict[str, Any]] = {"positions": False}

    def __init__(
        self,
        channels: int,
        bins: int,
        stages: Sequence[int] = (24, 48, 96, 192),
        width: int = 256,
        blocks: int = 8,
        heads: int = 8,
        dropout: float = 0.05,
        positions: bool = True,
    ) -> None:
        super().__init__()
        self.size = 2 * width
        self.resnet = nn.Sequential(convolution(channels, stages[0]))
        for inputs, outputs in zip([stages[0], *stages], stages, strict=False):
            self.resnet.append(nn.Sequential(Residual(inputs, outputs, (2, 1)), Residual(outputs, outputs)))
            bins = math.ceil(bins / 2)
        self.project = nn.Linear(stages[-1] * bins, width)
        self.conformer = nn.Sequential(*(_ConformerBlock(width, heads, dropout, positions) for _ in range(blocks)))

    def forward(self, features: Tensor) -> Tensor:
        """Embed a batch of features. See `Backbone.forward`."""
        frames = self.project(self.resnet(features).flatten(1, 2).mT)
        return statistics_pooling(self.conformer(frames).mT)


class _ConformerBlock(nn.Module):
    """The block of Gulati et al. 2020. torchaudio's block fixes the clip length when it is exported."""

    def __init__(self, width: int, heads: int, dropout: float, positions: bool) -> None:
        super().__init__()
        self.heads, self.dropout, self.positions = heads, nn.Dropout(dropout), positions
        self.before, self.after = (
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width))
            for _ in range(2)
        )
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.gate = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU())
        self.convolve = nn.Sequential(
            nn.Conv1d(width, width, 31, padding=15, groups=width, bias=False),
            nn.BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1),
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames + self.dropout(self.before(frames)) / 2
        query, key, value = self.attend(frames).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if self.positions:
            query, key = _rotated(query), _rotated(key)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        frames = frames + self.dropout(self.merge(attended))
        frames = frames + self.dropout(self.convolve(self.gate(frames).mT).mT)
        return self.norm(frames + self.dropout(self.after(frames)) / 2)


def _rotated(vectors: Tensor) -> Tensor:
    """Turn pairs of dimensions by an angle that grows with the frame, so that products depend on the frames' distance.

    This is the relative encoding of Su et al. 2021. It has no weights and takes any length.
    """
    half = vectors.shape[-1] // 2
    speeds = 10_000 ** (-torch.arange(half, device=vectors.device) / half)
    angles = torch.arange(vectors.shape[-2], device=vectors.device)[:, None] * speeds
    cos, sin = angles.cos().to(vectors.dtype), angles.sin().to(vectors.dtype)
    first, second, rest = vectors[..., :half], vectors[..., half : 2 * half], vectors[..., 2 * half :]
    return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], -1)
