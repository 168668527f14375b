"""Training items and items to score, read from disk as they are needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from asd.audio import Wave, open_file
from asd.clips import Clip
from asd.recordings import Hearing, Window
from asd.training.augmentation import Augmentation
from asd.training.examples import Examples
from asd.training.objectives import ABSENT
from asd.training.samplers import Draw


class TrainingSet(Dataset[dict[str, Any]]):
    """Waveforms of one length: a longer window is cropped at random, and a shorter one wraps round."""

    def __init__(
        self, examples: Examples, rate: int, length: int, cropped: bool, augmentation: Augmentation, cache_bytes: int
    ) -> None:
        self.examples, self.rate, self.length, self.cropped = examples, rate, length, cropped
        self.augmentation, self.room = augmentation, cache_bytes
        self.cache: dict[int, Wave] = {}

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        index, seed = draw
        samples, clip = self._decoded(index), self.examples.windows[index].clip
        wanted = round(self.length * self.augmentation.slack) if self.cropped else self.length
        start = seed % max(len(samples) - wanted + 1, 1)
        samples = self.augmentation.waveform(samples[start : start + wanted], self.rate, seed, self.cropped)
        samples = samples[: self.length] if len(samples) >= self.length else np.resize(samples, self.length)
        attributes = {
            name: values.index(clip.attributes[name]) if name in clip.attributes else ABSENT
            for name, values in self.examples.attributes.items()
        }
        item = {"waveform": torch.from_numpy(samples), "target": self.examples.targets[index], "attributes": attributes}
        return item | {"index": index, "seed": seed}

    def _decoded(self, index: int) -> Wave:
        """The cache stops growing when it is full: under random draws, evicting would gain nothing."""
        if (samples := self.cache.get(index)) is None:
            samples = self.examples.windows[index].read(self.rate)
            if samples.nbytes <= self.room:
                self.cache[index], self.room = samples, self.room - samples.nbytes
        return samples


@dataclass(frozen=True)
class Scored:
    """A clip to score, by its worst window."""

    clip: Clip
    hearing: Hearing


class ScoringSet(Dataset[dict[str, Any]]):
    """One rank's share of the items, with no duplicates. A rank with no share gets an empty item, to stay in step."""

    def __init__(self, items: Sequence[Window | Scored], rate: int, rank: int, ranks: int) -> None:
        self.items, self.rate, self.indices = items, rate, list(range(rank, len(items), ranks)) or [-1]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> dict[str, Any]:
        """`windows` is called for the samples, which are read one at a time, since a recording can last hours."""
        return {"index": self.indices[position], "windows": partial(self._windows, self.indices[position])}

    def _windows(self, index: int) -> Iterator[Wave]:
        if index >= 0 and isinstance(item := self.items[index], Window):
            yield item.read(self.rate)
        elif index >= 0:
            yield from (samples for _, samples in item.hearing.windows(open_file(item.clip.path), self.rate))
