"""The detector of one machine and section: from a batch of windows to scores, and from scores to a verdict."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from asd.audio import AudioSettings, InputSettings, Wave
from asd.audio.features import FLAT_FROM
from asd.audio.silence import MOMENTS, SILENCE
from asd.data import Unit, Window
from asd.detector.base_section import BaseSection
from asd.detector.calibration_set import CalibrationSet
from asd.detector.commissioning import Commissioning
from asd.detector.decision import SILENT_SCORE, Decision
from asd.detector.device import exact_inference
from asd.detector.fusion import Fusion, NetworkOutputs, lasting_and_passing
from asd.detector.inference import batch_size_for, extract
from asd.detector.networks import StoredNetwork
from asd.detector.scale import Scale
from asd.detector.spectrograms import SPECTROGRAMS, CoarseSpectrogram
from asd.detector.tensors import read_tensors
from asd.detector.threads import side_by_side
from asd.detector.threshold import Threshold
from asd.nn.spectra import decibels, frames_of
from asd.scorers import References


class WindowRecord(NamedTuple):
    """What a detector stores about one training window. The fields are those of `Window`."""

    number: int
    take: int
    start: float
    end: float
    level: float | None


@dataclass
class TrainingRecord:
    """What a detector stores about one training recording."""

    name: str
    digests: list[str]
    """The hashes of its samples and of its copies' samples."""
    groups: list[int]
    windows: list[WindowRecord]
    scores: list[float] = field(default_factory=list)
    """Its windows' held-out scores. It is empty if a network was trained on the recording."""
    taught_from: str | None = None
    """For a recording that `update` added, where its file was, so that training again can find it."""


@dataclass
class SectionDetector(BaseSection):
    """The networks, scorers and threshold of one machine and section. `asd.detector.fitting` makes one."""

    explainable: ClassVar[bool] = True
    unit: Unit
    audio: InputSettings
    networks: dict[str, StoredNetwork]
    tree: Fusion
    records: list[TrainingRecord]
    calibration_set: CalibrationSet | Path
    """The set, or the file that holds it. Scoring does not need it."""
    in_sample: bool
    """No clip was held out of the networks' training, so the threshold rests on clips that they were trained on."""
    false_alarm_rate: float
    device: torch.device
    decision: Decision = field(init=False)
    commissioning: Commissioning | None = None
    """How far the detector can be trusted. A detector of format 1 has no such report until it is updated."""
    sources: dict[str, str] = field(default_factory=dict)
    """Where the training files were, by the hash of their samples."""

    @property
    def scale(self) -> Scale:
        """The centre and spread of the normal scores."""
        return self.decision.scale

    @property
    def threshold(self) -> Threshold:
        """The threshold for each length of recording."""
        return self.decision.threshold

    @property
    def sample_rate(self) -> int:
        """The rate that the networks take."""
        return next(iter(self.networks.values())).module.sample_rate

    @property
    def omitted(self) -> Sequence[tuple[float, float]]:
        """The stretches that the subsets leave out, if a network gives subsets; see `Extractor.omitted`."""
        return next((self.networks[leaf.network].module.omitted for leaf in self.tree.leaves() if leaf.subsets), ())

    def batch_size(self, samples: int) -> int:
        """Choose the size that suits the device. See `BaseSection.batch_size`."""
        return batch_size_for(samples, self.device)

    def load_calibration_set(self) -> CalibrationSet:
        """Read the calibration set if it is on disk.

        Returns:
            The set.
        """
        stored = self.calibration_set
        return CalibrationSet.from_tensors(read_tensors(stored)) if isinstance(stored, Path) else stored

    @cached_property
    def spectrogram(self) -> CoarseSpectrogram:
        """Makes spectrograms like the stored ones."""
        return CoarseSpectrogram(self.audio_settings.recorded_rate, self.audio.window)

    @cached_property
    def reference_spectrograms(self) -> References:
        """Coarse spectrograms and levels of some normal windows."""
        return self.load_calibration_set().references[SPECTROGRAMS]

    def preload(self) -> None:
        """Read the stored spectrograms now, since `asd update` may replace their file while this process runs."""
        _ = self.spectrogram, self.reference_spectrograms

    def quietest_level(self, excluded: Container[int] = ()) -> float | None:
        """Find the level below which the machine counts as stopped.

        Args:
            excluded: The numbers of the windows that are left out.

        Returns:
            The level of the quietest normal window, or None for features.
        """
        if not isinstance(self.audio, AudioSettings):
            return None
        levels = [window.level for record in self.records for window in record.windows if window.number not in excluded]
        if None in levels:  # format 1 keeps levels only with its spectrograms
            stored = self.load_calibration_set().references[SPECTROGRAMS]
            pairs = zip(stored.windows.tolist(), stored.outputs["level"].tolist(), strict=True)
            levels += [level for number, level in pairs if number not in excluded]
        return min(level for level in levels if level is not None)

    def whole_window(self, outputs: NetworkOutputs) -> NetworkOutputs:
        """Drop the subsets from the outputs of the networks that have them.

        Args:
            outputs: Each network's outputs.

        Returns:
            The outputs for the whole windows.
        """
        split = {leaf.network for leaf in self.tree.leaves() if leaf.subsets}
        return {net: {k: v[:, 0] for k, v in own.items()} if net in split else own for net, own in outputs.items()}

    def score_windows(self, batch: Tensor | Wave) -> tuple[Tensor, NetworkOutputs]:
        """Score windows of equal length.

        Args:
            batch: Their samples, at `sample_rate`.

        Returns:
            What `window_scores` gives, and the networks' outputs that it came from.
        """
        batch = torch.as_tensor(batch)
        outputs = extract(self.networks, batch, self.device)
        with exact_inference(torch.device("cpu")):
            return self.window_scores(self.tree(outputs)[..., 0], batch.cpu()), outputs

    def map_batches(self, function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
        """On a CPU, give each batch a core. See `BaseSection.map_batches`."""
        return side_by_side(function, batches, self.device)

    def window_scores(self, subsets: Tensor, batch: Tensor) -> Tensor:
        """Turn the tree's scores into those that the decision takes. Export traces this.

        Args:
            subsets: The tree's scores for the batch, of shape (batch, subsets).
            batch: The samples, in which dropouts are looked for.

        Returns:
            A row for each window, with the columns `LASTING`, `PASSING` and `LEVEL`. With a dropout, the lasting score
                is `SILENT_SCORE`.
        """
        scores = self.scale.compress(torch.stack(lasting_and_passing(subsets), 1))
        lasting, passing = scores.double().unbind(1)
        if not isinstance(self.audio, AudioSettings):
            if self.audio.bins * self.audio.frames >= FLAT_FROM:
                lasting = torch.where(batch.amax((1, 2)) > batch.amin((1, 2)), lasting, SILENT_SCORE)
            return torch.stack([lasting, passing, torch.zeros_like(lasting)], 1)
        moment = self.sample_rate // MOMENTS
        moments = frames_of(batch, moment, moment)
        silent_share = (moments.amax(2) - moments.amin(2) < SILENCE).float().mean(1)
        level = decibels((batch - batch.mean(1, keepdim=True)).square().mean(1), 1e-20).double()
        return torch.stack([torch.where(silent_share < self.audio.dropout, lasting, SILENT_SCORE), passing, level], 1)

    @torch.no_grad()
    def subset_scores(self, outputs: NetworkOutputs) -> tuple[list[float], Sequence[tuple[float, float]]]:
        """Run the tree again. See `BaseSection.subset_scores`."""
        return self.tree(outputs)[0, :, 0].tolist(), self.omitted

    def decide(self, windows: Sequence[Sequence[float]], seconds: float) -> tuple[float, float, int]:
        """Run `decision` in float64. See `BaseSection.decide`."""
        decided = self.decision(*(torch.tensor(values, dtype=torch.float64) for values in ([windows], seconds)))
        return float(decided.score), float(decided.threshold), int(decided.status)

    def threshold_for(self, seconds: float | None = None) -> float:
        """Give the threshold of a recording that is one window.

        Args:
            seconds: Its length. By default it is the usual one.

        Returns:
            The threshold.
        """
        return float(self.decision.lines(1, torch.tensor(seconds or self.audio.window, dtype=torch.float64)))


def records_of(windows: Iterable[Window]) -> list[TrainingRecord]:
    """Start a record for each recording.

    Args:
        windows: A section's training windows.

    Returns:
        The records, without scores.
    """
    records: dict[str, TrainingRecord] = {}
    for window in windows:
        new = TrainingRecord(window.clip.path.name, list(window.digests), [], [])
        record = records.setdefault(window.recording.digest, new)
        level = window.level if isinstance(window.audio, AudioSettings) else None
        record.windows.append(
            WindowRecord(window.number, window.take, window.start, window.start + window.seconds, level)
        )
        if window.group not in record.groups[-1:]:
            record.groups.append(window.group)
    return list(records.values())
