"""The contract of an augmentation, and a list of them."""

import math
from collections.abc import Collection, Sequence

from torch import Tensor

from asd.audio import Wave
from asd.data import Clip
from asd.errors import AsdError
from asd.training.batch import Requirements

_SEED_STEP = 1_000_003


class Augmentation:
    """Changes a training clip, the same way for the same seed. The base class changes nothing."""

    slack = 1.0
    """How much longer than the wanted crop a waveform must be, so that speeding it up leaves enough."""
    needs_audio = True
    """Whether it is left out for precomputed features."""

    @property
    def changes_waveform(self) -> bool:
        """Whether it has a `waveform` of its own. Without one, the clips may stay on a GPU."""
        return type(self).waveform is not Augmentation.waveform

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
        """Augment one clip. This runs in the DataLoader's workers.

        Args:
            samples: The clip's samples.
            rate: Their sample rate in Hz.
            seed: Decides the change.
            cropped: Whether the clip is a random crop.

        Returns:
            The changed samples, whose length may differ.
        """
        return samples

    def batch_fields(self, seeds: Sequence[int], cropped: bool = False) -> dict[str, Tensor]:
        """Draw what the model is to apply on its own device.

        Args:
            seeds: One for each clip of the batch.
            cropped: Whether the clips are random crops.

        Returns:
            More entries for the batch.
        """
        return {}

    def check(self, requirements: Requirements) -> None:
        """Refuse a model that this augmentation cannot serve.

        Args:
            requirements: What the model asks of its data, and what it applies itself.
        """

    def prepare(self, clips: Collection[Clip]) -> list[str]:
        """Find and check any files that the augmentation reads.

        Args:
            clips: The training clips.

        Returns:
            The hashes of those files, so that a fit is run again when they change.
        """
        return []


class Chain(Augmentation):
    """Applies augmentations in their order, each with random numbers of its own.

    Args:
        steps: The augmentations.
    """

    def __init__(self, steps: Sequence[Augmentation]) -> None:
        self.steps, self.slack = list(steps), math.prod(step.slack for step in steps)

    @property
    def changes_waveform(self) -> bool:
        """Whether any step does."""
        return any(step.changes_waveform for step in self.steps)

    def waveform(self, samples: Wave, rate: int, seed: int, cropped: bool = False) -> Wave:
        """Pass the samples through every step. See `Augmentation.waveform`."""
        for number, step in enumerate(self.steps):
            samples = step.waveform(samples, rate, seed + number * _SEED_STEP, cropped)
        return samples

    def batch_fields(self, seeds: Sequence[int], cropped: bool = False) -> dict[str, Tensor]:
        """Collect the fields of all steps. See `Augmentation.batch_fields`."""
        fields: dict[str, Tensor] = {}
        for number, step in enumerate(self.steps):
            own = step.batch_fields([seed + number * _SEED_STEP for seed in seeds], cropped)
            if own.keys() & fields.keys():
                raise AsdError(f"a list of augmentations can hold {type(step).__name__} only once")
            fields |= own
        return fields

    def check(self, requirements: Requirements) -> None:
        """Ask every step. See `Augmentation.check`."""
        for step in self.steps:
            step.check(requirements)

    def prepare(self, clips: Collection[Clip]) -> list[str]:
        """Prepare every step. See `Augmentation.prepare`."""
        return [digest for step in self.steps for digest in step.prepare(clips)]
