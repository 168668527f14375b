"""Datasets whose items are whole batches, read from disk as they are needed."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from asd.audio import FeatureSettings, InputSettings, open_input
from asd.data import Recording, Unit, Window
from asd.training.augmentation import Augmentation
from asd.training.batch import ABSENT, Batch, DataSummary
from asd.training.samplers import Draw, EpochBatches


@dataclass(frozen=True)
class Examples:
    """Windows with their classes."""

    windows: Sequence[Window]
    labels: Sequence[str]


class ExampleReader:
    """Makes batches of one length from examples. A longer window is cropped at random, and a shorter one wraps round.

    Args:
        examples: The windows and their classes.
        summary: The classes and attributes by which targets are numbered.
        rate: The sample rate.
        length: Samples per clip. Precomputed features are always taken whole.
        cropped: Whether `length` is a crop, so that the place of the crop stands in for a shift in time.
        augmentation: Changes each clip.
        cache_bytes: How much decoded audio is kept in memory.
    """

    key = "waveform"
    """The batch's entry that holds the clips."""

    def __init__(
        self,
        examples: Examples,
        summary: DataSummary,
        rate: int,
        length: int,
        cropped: bool = False,
        augmentation: Augmentation | None = None,
        cache_bytes: int = 0,
    ) -> None:
        self.windows, self.rate, self.length, self.cropped = examples.windows, rate, length, cropped
        self.augmentation, self.room = augmentation or Augmentation(), cache_bytes
        self.other_files = self.augmentation.prepare([window.clip for window in self.windows])
        """The hashes of the files that the augmentation reads."""
        self.changes_waveform = self.augmentation.changes_waveform
        self.cache: dict[int, Tensor] = {}
        self.targets = _numbered(examples.labels, summary.classes)
        self.attributes = {
            name: _numbered([window.clip.attributes.get(name) for window in self.windows], values)
            for name, values in summary.attributes.items()
        }

    @property
    def sizes(self) -> list[int]:
        """The bytes of each decoded window."""
        return [
            4 * (w.audio.bins * w.audio.frames if isinstance(w.audio, FeatureSettings) else int(w.seconds * self.rate))
            for w in self.windows
        ]

    def preload(self, device: torch.device, threads: int) -> None:
        """Fill the cache for good. Workers that are forked afterwards share it, and add nothing to it.

        Args:
            device: Where the clips are kept. For a GPU, they must all fit.
            threads: How many are decoded at once.
        """
        count = sum(total <= self.room for total in accumulate(self.sizes))
        with ThreadPoolExecutor(threads) as pool:
            self.cache = dict(enumerate(pool.map(lambda index: self._read(index).to(device), range(count))))
        self.room = 0

    def decode(self, draws: Sequence[Draw]) -> None:
        """Put some clips into the cache, as far as it has room.

        Args:
            draws: What `read` takes.
        """
        for index, _ in draws:
            self._decoded(index)

    def read(self, draws: Sequence[Draw]) -> Batch:
        """Make one batch.

        Args:
            draws: Each clip's index among the examples, and the seed of its crop and augmentation.

        Returns:
            The batch.
        """
        indices, seeds = zip(*draws, strict=True)
        index = torch.tensor(indices)
        return {
            self.key: torch.stack([self._cropped(*draw) for draw in draws]),
            "target": self.targets[index],
            "attributes": {name: values[index] for name, values in self.attributes.items()},
            "index": index,
            "seed": seeds[0],
            **self.augmentation.batch_fields(seeds, self.cropped),
        }

    def _cropped(self, index: int, seed: int) -> Tensor:
        samples = self._decoded(index)
        if samples.ndim > 1:
            return samples
        wanted = round(self.length * self.augmentation.slack) if self.cropped else self.length
        samples = random_crop(samples, wanted, seed)
        if self.changes_waveform:
            changed = self.augmentation.waveform(samples.numpy().copy(), self.rate, seed, self.cropped)
            samples = torch.from_numpy(np.ascontiguousarray(changed))
        if (missing := self.length - samples.shape[0]) > 0:
            samples = samples.repeat(missing // len(samples) + 2)
        return samples[: self.length] if missing else samples

    def _decoded(self, index: int) -> Tensor:
        """The cache stops growing when it is full: under random draws, evicting would gain nothing."""
        if (samples := self.cache.get(index)) is None:
            samples = self._read(index)
            if samples.nbytes <= self.room:
                self.cache[index], self.room = samples, self.room - samples.nbytes
        return samples

    def _read(self, index: int) -> Tensor:
        return torch.from_numpy(np.array(self.windows[index].read(self.rate)))


def random_crop(clip: Tensor, length: int, seed: int) -> Tensor:
    """Crop a clip along its first dimension.

    Args:
        clip: Samples or frames. If there are no more than `length`, they are all kept.
        length: How many to take.
        seed: Decides where the crop starts.

    Returns:
        A view of the clip.
    """
    if (spare := clip.shape[0] - length) <= 0:
        return clip
    start = seed % (spare + 1)
    return clip[start : start + length]


class TrainingBatches(Dataset[Batch]):
    """One rank's training batches. Item `epoch * len(self) + step` is that step of that epoch.

    Args:
        reader: Reads the clips.
        plan: Says which clips each batch holds.
    """

    def __init__(self, reader: ExampleReader, plan: EpochBatches) -> None:
        self.reader, self.plan = reader, plan
        self._epoch, self._draws = 0, plan.of_epoch(0)

    def __len__(self) -> int:
        return len(self._draws)

    def __getitem__(self, number: int) -> Batch:
        return self.reader.read(self.draws(number))

    def draws(self, number: int) -> Sequence[Draw]:
        """Say which clips a batch holds.

        Args:
            number: The item's number.

        Returns:
            What `ExampleReader.read` takes.
        """
        epoch, step = divmod(number, len(self))
        if epoch != self._epoch:
            self._epoch, self._draws = epoch, self.plan.of_epoch(epoch)
        return self._draws[step]


@dataclass(frozen=True)
class TestWindows:
    """One batch of windows to score: short recordings of one length, or a run of one long recording's windows."""

    recordings: Sequence[Recording]
    audio: InputSettings
    rate: int
    first: int = 0
    stop: int | None = None

    def read(self) -> Batch:
        """Cut the recordings as a detector does.

        Returns:
            The batch.
        """
        rows = [
            (recording.clip, start, samples)
            for recording in self.recordings
            for start, samples in islice(
                self.audio.windows(open_input(recording.clip.path), self.rate), self.first, self.stop
            )
        ]
        clips, starts, samples = zip(*rows, strict=True)
        return {
            "waveform": torch.from_numpy(np.stack(samples)),
            "path": [str(clip.path) for clip in clips],
            "start": list(starts),
            "anomaly": torch.tensor([{"anomaly": 1, "normal": 0}.get(clip.label, -1) for clip in clips]),
            **clips[0].unit._asdict(),
        }


@dataclass(frozen=True)
class DrawnWindows:
    """One batch of examples."""

    reader: ExampleReader
    draws: Sequence[Draw]

    def read(self) -> Batch:
        """Read the examples.

        Returns:
            The batch.
        """
        return self.reader.read(self.draws)


class EvaluationBatches(Dataset[Batch]):
    """Batches in a fixed, shuffled order, so that any part of them is a fair sample.

    Args:
        batches: What each batch holds.
    """

    def __init__(self, batches: Sequence[TestWindows | DrawnWindows]) -> None:
        self.batches = random.Random(0).sample(batches, len(batches))

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, number: int) -> Batch:
        return self.batches[number].read()


def example_batches(reader: ExampleReader, batch_size: int) -> list[DrawnWindows]:
    """Interleave examples into batches, so that each batch holds many classes.

    Args:
        reader: Reads the examples.
        batch_size: The most clips per batch.

    Returns:
        The batches.
    """
    count = -(-len(reader.windows) // batch_size)
    draws = [(index, 0) for index in range(len(reader.windows))]
    return [DrawnWindows(reader, draws[first::count]) for first in range(count)]


def recording_batches(
    recordings: Sequence[Recording], audio: Mapping[Unit, InputSettings], rate: int, batch_size: int
) -> list[TestWindows]:
    """Group recordings into batches of one section and one length.

    Args:
        recordings: The clips to score.
        audio: Each section's settings.
        rate: The sample rate.
        batch_size: About the most windows per batch.

    Returns:
        The batches.
    """
    alike, batches = defaultdict(list), []
    for recording in random.Random(0).sample(recordings, len(recordings)):
        alike[recording.clip.unit, recording.rate, recording.seconds].append(recording)
    for (unit, _, seconds), own in alike.items():
        windows = max(int(2 * seconds / audio[unit].window) - 1, 1)  # they overlap by half; there may be one more
        together = max(batch_size // windows, 1)
        starts = range(0, max(windows - 1, 1), batch_size)
        batches += [
            TestWindows(own[first : first + together], audio[unit], rate, start, stop)
            for first in range(0, len(own), together)
            for start, stop in zip(starts, [*starts[1:], None], strict=True)
        ]
    return batches


def _numbered(names: Sequence[str | None], known: Sequence[str]) -> torch.Tensor:
    numbers = {name: number for number, name in enumerate(known)}
    return torch.tensor([numbers.get(name, ABSENT) for name in names], dtype=torch.long)  # type: ignore[arg-type]
