"""All that passes between a task and its data: what the task requires, a summary of the data, and the batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from torch import Tensor

from asd.nn import LogSTFT
from asd.training.labels import Labelling, Sections

Batch = dict[str, Any]
"""One batch. A task needs only `waveform`, and `target` if it classifies; it also takes those two as a tuple.

| Key | Content | In |
|---|---|---|
| `waveform` | float32, batch by samples; for precomputed features, batch by bins by frames | nearly every batch |
| `spectrogram` | batch by frames by bins, in place of `waveform` | training batches under `crop_spectrograms` |
| `target` | each clip's class, as an index | training and held-out batches |
| `attributes` | by name, each clip's value as an index, or `ABSENT` | the same |
| `index` | each clip's place among the examples | the same |
| `seed` | an `int`, from which the step's dropout and mixup follow | the same |
| `warp` | what `FastRDT` drew for each clip | training batches under `FastRDT` |
| `masks` | what `SpecAugment` drew for each clip | training batches under `SpecAugment` |
| `path`, `start` | each window's file, and its start in seconds | batches of test clips |
| `anomaly` | 1 for an anomalous clip, 0 for a normal one and -1 if it has no label | the same |
| `machine`, `section` | the names, which the whole batch shares | the same |
"""

ABSENT = -100
"""The target of an attribute that a clip does not have. torch's cross-entropy ignores it."""


@dataclass(frozen=True)
class DataSummary:
    """What a task must know of its data to build its network."""

    classes: list[str] = field(default_factory=list)
    attributes: dict[str, list[str]] = field(default_factory=dict)
    """The values of each attribute that varies."""
    seconds: float | None = None
    """The length of the longest clip."""
    shape: tuple[int, int] | None = None
    """Bins and frames, if the clips are precomputed features."""


@dataclass(frozen=True)
class Requirements:
    """What a model asks of its data."""

    sample_rate: int = 16000
    labelling: Labelling = field(default_factory=Sections)
    applies_warps: bool = False
    """The model applies a batch's `warp` to its spectrogram."""
    scores_clips: bool = False
    """The model gives anomaly scores, so validation should include the labelled test clips."""
    known: DataSummary | None = None
    """The classes and attributes of a network that is already built. Targets are then numbered by these."""
    applies_masks: bool = False
    """The model applies a batch's `masks` to its features."""
    spectrogram: LogSTFT | None = None
    """The model's front end, if it can train on crops of that spectrogram in place of waveforms."""


@runtime_checkable
class ServesTasks(Protocol):
    """A DataModule that a task can tell its requirements to. With any other, give the task its `classes`."""

    def serve(self, requirements: Requirements) -> None:
        """Make later batches meet the requirements.

        Args:
            requirements: What the model asks for.
        """

    def summary(self) -> DataSummary:
        """Read the data.

        Returns:
            Its classes, attributes and shape.
        """


def as_batch(batch: Mapping[str, Any] | Sequence[Any] | Any) -> Batch:
    """Take a batch as any DataLoader may give it.

    Args:
        batch: A `Batch`, a tensor of waveforms, or a tuple of the waveforms and perhaps the targets.

    Returns:
        The batch as a dictionary.
    """
    if isinstance(batch, Mapping):
        return dict(batch)
    return dict(zip(("waveform", "target"), batch if isinstance(batch, list | tuple) else [batch], strict=False))


def clips_of(batch: Batch) -> Tensor:
    """Find a batch's clips.

    Args:
        batch: Any batch.

    Returns:
        Its `waveform`, or the `spectrogram` that stands in for it.
    """
    return batch["spectrogram" if "spectrogram" in batch and "waveform" not in batch else "waveform"]
