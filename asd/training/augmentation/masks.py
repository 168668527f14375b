"""SpecAugment's masks, which are drawn with the batch and applied on the model's device."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from asd.errors import AsdError
from asd.training.augmentation.base import Augmentation
from asd.training.batch import Requirements


class SpecAugment(Augmentation):
    """Replaces random bands and stretches of the features by the clip's mean (Park et al. 2019), without time warping.

    Args:
        bands: The number of frequency masks.
        band_width: The widest one, as a share of the bins.
        stretches: The number of time masks.
        stretch_length: The longest one, as a share of the frames.
    """

    needs_audio = False

    def __init__(
        self, bands: int = 2, band_width: float = 0.15, stretches: int = 2, stretch_length: float = 0.1
    ) -> None:
        if min(bands, stretches) < 0 or not (0 <= band_width <= 1 and 0 <= stretch_length <= 1):
            raise AsdError("SpecAugment takes numbers of masks from 0, and sizes that are shares from 0 to 1")
        self.limits = [(0, band_width)] * bands + [(1, stretch_length)] * stretches

    def batch_fields(self, seeds: Sequence[int], cropped: bool = False) -> dict[str, Tensor]:
        """Draw the batch's `masks`, which `masked` takes. See `Augmentation.batch_fields`."""
        rows = []
        for rng in map(random.Random, seeds):
            for axis, most in self.limits:
                size = rng.uniform(0, most)
                rows.append([axis, start := rng.uniform(0, 1 - size), start + size])
        return {"masks": torch.tensor(rows).view(len(seeds), len(self.limits), 3)}

    def check(self, requirements: Requirements) -> None:
        """Refuse a model that would ignore the masks. See `Augmentation.check`."""
        if not requirements.applies_masks:
            raise AsdError("SpecAugment serves asd's tasks whose front end is a spectrogram, which Waveform is not")


def masked(features: Tensor, masks: Tensor | None) -> Tensor:
    """Apply a batch's masks, if it has any.

    Args:
        features: Of shape (batch, channels, bins, frames).
        masks: For each clip and mask: 0 for bins or 1 for frames, and the start and end as shares of that axis.

    Returns:
        The features, with each channel's mean in the masked places.
    """
    if masks is None:
        return features
    axes, starts, ends = masks.to(features.device).split(1, 2)

    def covered(axis: int) -> Tensor:
        count = features.shape[2 + axis]
        places = (torch.arange(count, device=features.device) + 0.5) / count
        return ((axes == axis) & (starts <= places) & (places < ends)).any(1)

    hidden = covered(0)[:, None, :, None] | covered(1)[:, None, None, :]
    return torch.where(hidden, features.mean((2, 3), keepdim=True), features)
