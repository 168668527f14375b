"""Scoring with an exported model through ONNX Runtime, without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
from onnxruntime import InferenceSession

from asd.audio import AudioSettings, FeatureSettings, Wave
from asd.data import Unit
from asd.deploy.model_file import CANCEL, DECIDE, WINDOW, ModelFile
from asd.detector.base_detector import BaseDetector
from asd.detector.base_section import BaseSection, BatchOutputs
from asd.files import StrPath


def _run(session: InferenceSession, *inputs: np.ndarray) -> list[np.ndarray]:
    return session.run(None, {own.name: value for own, value in zip(session.get_inputs(), inputs, strict=True)})


@dataclass(frozen=True)
class _TwoMicrophones(AudioSettings):
    canceller: InferenceSession = field(kw_only=True)

    def cancelled(self, near: Wave, far: Wave) -> Wave:
        return _run(self.canceller, np.stack([near, far], 1)[None])[0][0]


class ExportedSection(BaseSection):
    """The one machine and section of an exported model. It keeps nothing of the file open.

    Args:
        file: The model.
    """

    explainable: ClassVar[bool] = False

    def __init__(self, file: ModelFile) -> None:
        self.decision = self._settings = settings = file.settings
        self.unit = Unit(settings.machine, settings.section)
        self._window, self._decide = file.session(WINDOW), file.session(DECIDE)
        if "bins" in settings.audio:
            self.audio = FeatureSettings(**settings.audio)
        elif settings.audio["noise_channel"] is None:
            self.audio = AudioSettings(**settings.audio)
        else:
            self.audio = _TwoMicrophones(**settings.audio, canceller=file.session(CANCEL))

    @property
    def sample_rate(self) -> int:
        """The rate that the model takes."""
        return self._settings.sample_rate

    def batch_size(self, samples: int) -> int:
        """The graph takes one window. See `BaseSection.batch_size`."""
        return 1

    def score_windows(self, batch: Wave) -> tuple[np.ndarray, BatchOutputs]:
        """Score window after window. The only output is the subsets' scores. See `BaseSection.score_windows`."""
        scores, subsets = map(np.concatenate, zip(*(_run(self._window, window[None]) for window in batch), strict=True))
        return scores, {"model": {"subsets": subsets}}

    def subset_scores(self, outputs: BatchOutputs) -> tuple[list[float], Sequence[tuple[float, float]]]:
        """See `BaseSection.subset_scores`."""
        return outputs["model"]["subsets"][0].tolist(), self._settings.omitted

    def decide(self, windows: Sequence[Sequence[float]], seconds: float) -> tuple[float, float, int]:
        """Run the traced decision. See `BaseSection.decide`."""
        score, threshold, status = _run(self._decide, np.array([windows], np.float64), np.array(seconds, np.float64))
        return score.item(), threshold.item(), status.item()

    def preload(self) -> None:
        """All is in memory already."""


class ExportedDetector(BaseDetector[ExportedSection]):
    """Scores as the `Detector` that it was exported from does, on the CPU. It cannot explain, learn or be saved."""

    @classmethod
    def load(cls, path: StrPath) -> "ExportedDetector":
        """Open an exported model.

        Args:
            path: The `.onnx` file that `asd export` wrote of a detector.

        Returns:
            The detector.
        """
        file = ModelFile(Path(path))
        return cls(
            [ExportedSection(file)], {"quick": file.settings.quick}, [Unit(*own) for own in file.settings.others]
        )
