"""ResNet-Conformer: residual stages over frequency, then attention over time."""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from asd.nn.backbones.base import Backbone, Residual, convolution, mean_and_deviation


class ResNetConformer(Backbone):
    """Residual stages that pool frequency only, Conformer blocks, then mean and deviation pooling.

    Args:
        stages: Width of each residual stage. A stage has two blocks and halves the bins.
        width: Width of the Conformer blocks.
        blocks: Number of Conformer blocks.
        heads: Attention heads per block.
        dropout: Dropout inside the Conformer blocks.
    """

    def __init__(
        self,
        channels: int,
        bins: int,
        stages: Sequence[int] = (24, 48, 96, 192),
        width: int = 256,
        blocks: int = 8,
        heads: int = 8,
        dropout: float = 0.05,
    ) -> None:
        super().__init__()
        self.size = 2 * width
        self.resnet = nn.Sequential(convolution(channels, stages[0]))
        for inputs, outputs in zip([stages[0], *stages], stages, strict=False):
            self.resnet.append(nn.Sequential(Residual(inputs, outputs, (2, 1)), Residual(outputs, outputs)))
            bins = math.ceil(bins / 2)
        self.project = nn.Linear(stages[-1] * bins, width)
        self.conformer = nn.Sequential(*(_ConformerBlock(width, heads, dropout) for _ in range(blocks)))

    def forward(self, features: Tensor) -> Tensor:
        frames = self.project(self.resnet(features).flatten(1, 2).mT)
        return mean_and_deviation(self.conformer(frames).mT)


class _ConformerBlock(nn.Module):
    """Gulati et al. 2020. torchaudio's block fixes the clip length when it is exported."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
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
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        frames = frames + self.dropout(self.merge(attended))
        frames = frames + self.dropout(self.convolve(self.gate(frames).mT).mT)
        return self.norm(frames + self.dropout(self.after(frames)) / 2)
