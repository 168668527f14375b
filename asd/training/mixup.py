"""Mixup (Zhang et al. 2018), which works with every objective."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from asd.errors import AsdError


@dataclass
class Mixup:
    """Blends each clip with another of its batch, and each objective's two losses in the same proportion.

    Args:
        alpha: The proportion is drawn from Beta(alpha, alpha).
        p: The share of batches that are mixed.
        level: Blend the front end's `features`, or the `waveform`.
    """

    alpha: float = 0.2
    p: float = 1.0
    level: Literal["features", "waveform"] = "features"

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise AsdError(f"mixup's alpha must be above 0, not {self.alpha}")

    def draw(self, size: int, device: torch.device | None = None) -> "Blend":
        """Draw one batch's proportion and pairs.

        Args:
            size: The clips in the batch.
            device: Where the batch is. The draw is made on the CPU, and sent there without waiting.

        Returns:
            The blend.
        """
        mixed = torch.rand(()) < self.p
        lam = torch.distributions.Beta(self.alpha, self.alpha, validate_args=False).sample().where(mixed, 1)
        return Blend(lam.to(device, non_blocking=True), torch.randperm(size).to(device, non_blocking=True))


@dataclass(frozen=True)
class Blend:
    """One batch's draw: `lam` of each clip, and the rest from its place in `permutation`. The default mixes nothing."""

    lam: Tensor | float = 1.0
    permutation: Tensor | None = None

    def __call__(self, batch: Tensor) -> Tensor:
        """Blend a batch.

        Args:
            batch: Any tensor whose first dimension is the batch.

        Returns:
            The blended tensor.
        """
        return batch if self.permutation is None else self.lam * batch + (1 - self.lam) * batch[self.permutation]
