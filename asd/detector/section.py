"""The detector of one machine and section: from a batch of windows to scores, and from scores to a verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from asd.audio import AudioSettings, InputSettings
from asd.audio.silence import MOMENTS, SILENCE
from asd.data import Unit, Window
from asd.detector.calibration_set import CalibrationSet
from asd.detector.device import exact_inference
from asd.detector.fusion import Fusion, NetworkOutputs
from asd.detector.inference import extract
from asd.detector.networks import StoredNetwork
from asd.detector.scale import Scale
from asd.detector.spectrograms import SPECTROGRAMS, CoarseSpectrogram
from asd.detector.tensors import read_tensors
from asd.detector.threshold import Threshold
from asd.detector.verdict import Verdict
from asd.errors import AsdError
from asd.scorers import References

SILENT_SCORE = 1e30
"""The score of a window with a dropout. It is finite, so that every file format and metric takes it."""


@dataclass
class TrainingRecord:
    """What a detector remembers of one training recording."""

    name: str
    digests: list[str]
    """The hashes of its samples and of its copies' samples."""
    groups: list[int]
    scores: list[float] = field(default_factory=list)
    """Its windows' held-out scores. It is empty if a network was trained on the recording."""


@dataclass
class SectionDetector:
    """The networks, scorers and threshold of one machine and section. `asd.detector.fitting` makes one."""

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
    scale: Scale = field(init=False)
    threshold: Threshold = field(init=False)

    @property
    def sample_rate(self) -> int:
        """The rate that the networks take."""
        return next(iter(self.networks.values())).module.sample_rate

    @property
    def audio_settings(self) -> AudioSettings:
        """The settings, for work that features cannot serve, such as drawing or monitoring."""
        if not isinstance(self.audio, AudioSettings):
            raise AsdError(f"{self.unit}: this needs a detector of audio, and it was trained on precomputed features")
        return self.audio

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
        """Read now what `asd update` would replace under a process that keeps running."""
        _ = self.spectrogram, self.reference_spectrograms

    def score_windows(self, batch: Tensor) -> tuple[Tensor, NetworkOutputs]:
        """Score windows of equal length.

        Args:
            batch: Their samples, at `sample_rate`.

        Returns:
            A score for each, and the networks' outputs that it came from.
        """
        outputs = extract(self.networks, batch, self.device)
        with exact_inference(torch.device("cpu")):
            return self.score_outputs(outputs, batch.cpu()), outputs

    def score_outputs(self, outputs: NetworkOutputs, batch: Tensor) -> Tensor:
        """Turn the networks' outputs into scores. Export traces this.

        Args:
            outputs: Each network's outputs for the batch.
            batch: The samples, in which dropouts are looked for.

        Returns:
            A score for each window, or `SILENT_SCORE` for one with a dropout.
        """
        scores = self.scale.compress(self.tree(outputs)[:, 0]).double()
        if not isinstance(self.audio, AudioSettings):
            return scores
        moment = self.sample_rate // MOMENTS
        moments = batch.unfold(1, moment, moment)
        silent_share = (moments.amax(2) - moments.amin(2) < SILENCE).float().mean(1)
        return torch.where(silent_share < self.audio.dropout, scores, SILENT_SCORE)

    def thresholds(self, scores: Tensor, seconds: Tensor) -> Tensor:
        """Give each recording its threshold. Export traces this.

        Many windows have many chances to pass, so the line for the worst one rises with their number. The kth worst
        has fewer chances and a lower line (Simes 1986), which catches a fault that lasts.

        Args:
            scores: The windows' scores, of shape (recordings, windows).
            seconds: The length of each window.

        Returns:
            The highest line that is passed, or else the line of the worst window. It is compressed as scores are.
        """
        ranks = torch.arange(1, scores.shape[1] + 1, dtype=scores.dtype)
        chances = ranks[-1] / (ranks - 1).clamp(min=1)  # one event shows in two overlapping windows
        lines = self.scale.compress(self.threshold.at(seconds / self.audio.window, chances))
        passed = scores.sort(1, descending=True).values > lines
        return torch.where(passed.any(1), torch.where(passed, lines, lines[-1]).amax(1), lines[0])

    def verdict(self, scores: Sequence[float], start: float, end: float) -> Verdict:
        """Decide on a recording.

        Args:
            scores: The scores of all its windows.
            start: Where its worst window starts, in seconds.
            end: Where that window ends.

        Returns:
            The verdict.
        """
        threshold = float(self.thresholds(*(torch.tensor(v, dtype=torch.float64) for v in ([scores], end - start))))
        return Verdict(*self.unit, max(scores), threshold, max(scores) > threshold, start, end)

    def threshold_for(self, seconds: float | None = None) -> float:
        """Give the threshold of a recording that is one window.

        Args:
            seconds: Its length. By default it is the usual one.

        Returns:
            The threshold.
        """
        return self.verdict([0.0], 0.0, seconds or self.audio.window).threshold


def records_of(windows: Iterable[Window]) -> list[TrainingRecord]:
    """Start a record for each recording.

    Args:
        windows: A section's training windows.

    Returns:
        The records, without scores.
    """
    records: dict[str, TrainingRecord] = {}
    for window in windows:
        new = TrainingRecord(window.clip.path.name, list(window.digests), [])
        record = records.setdefault(window.recording.digest, new)
        if window.group not in record.groups[-1:]:
            record.groups.append(window.group)
    return list(records.values())
