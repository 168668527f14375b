"""What scoring asks of the detector of one machine and section, whether torch or ONNX Runtime computes for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

from asd.audio import AudioSettings, InputSettings, Wave
from asd.data import Unit
from asd.detector.verdict import STATUSES, Verdict
from asd.errors import AsdError

LASTING, PASSING, LEVEL = range(3)
"""The columns of a window's scores.

The lasting score is that of the least anomalous subset, so no single stretch of the window can raise it. The passing
score is that of the whole window. The level is in dB.
"""
STOPPED_DB, DEAD_DB = 5, 30
"""How far below the quietest normal window the level falls when the machine stops, and when the microphone dies."""

BatchOutputs = Mapping[str, dict[str, Any]]
"""Tensors or arrays whose first dimension is the batch, by the name of their network and by their own."""


class Rules(Protocol):
    """What is read of a section's decision outside it."""

    @property
    def passing(self) -> object:
        """True if interference is told from a lasting fault."""

    @property
    def quietest(self) -> float | None:
        """The level of the quietest normal window, or None for features."""


class BaseSection(ABC):
    """Scores windows, and decides on a recording from its windows' scores. Several threads may do so at once."""

    explainable: ClassVar[bool]
    """Whether it holds the networks' outputs and the normal clips that an explanation needs."""
    unit: Unit
    audio: InputSettings
    decision: Rules

    @property
    @abstractmethod
    def sample_rate(self) -> int:
        """The rate that the networks take."""

    @property
    def audio_settings(self) -> AudioSettings:
        """The settings, for work that needs audio, such as drawing or monitoring. Features are refused."""
        if not isinstance(self.audio, AudioSettings):
            raise AsdError(f"{self.unit}: this needs a detector of audio, and it was trained on precomputed features")
        return self.audio

    @abstractmethod
    def batch_size(self, samples: int) -> int:
        """Choose how many windows are scored at once.

        Args:
            samples: The size of one window.

        Returns:
            The batch size.
        """

    @abstractmethod
    def score_windows(self, batch: Wave) -> tuple[Any, BatchOutputs]:
        """Score windows of equal length.

        Args:
            batch: Their samples, at `sample_rate`.

        Returns:
            A tensor or array with the columns `LASTING`, `PASSING` and `LEVEL`, and the outputs that it came from.
        """

    def map_batches(self, function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
        """Apply a function that scores to many batches. A section may run several at once.

        Args:
            function: Takes one batch.
            batches: The batches.

        Returns:
            The results, in order and as they are needed.
        """
        return map(function, batches)

    @abstractmethod
    def subset_scores(self, outputs: BatchOutputs) -> tuple[Sequence[float], Sequence[tuple[float, float]]]:
        """Score one window's subsets.

        Args:
            outputs: Its outputs, as a batch of one.

        Returns:
            The score of the whole window and then of each subset, and the stretch that each subset omits.
        """

    @abstractmethod
    def decide(self, windows: Sequence[Sequence[float]], seconds: float) -> tuple[float, float, int]:
        """Run the decision on one recording.

        Args:
            windows: The scores of its windows, in the order of time.
            seconds: The length of each window.

        Returns:
            The score, the threshold and the index of the status.
        """

    @abstractmethod
    def preload(self) -> None:
        """Read all that is needed later now, since the detector's files may be replaced while this process runs."""

    def verdict(self, windows: Sequence[Sequence[float]], start: float, end: float) -> Verdict:
        """Decide on a recording.

        Args:
            windows: The scores of its windows, in the order of time.
            start: Where its worst window starts, in seconds.
            end: Where that window ends.

        Returns:
            The verdict.
        """
        score, threshold, status = self.decide(windows, end - start)
        return Verdict(*self.unit, score, threshold, score > threshold, start, end, STATUSES[status])
