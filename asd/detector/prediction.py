"""From recordings to verdicts. Windows of different recordings share batches."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

from asd.audio import AudioSettings, Features, Input, Wave, open_input
from asd.audio.silence import is_silent
from asd.data import Clip
from asd.detector.fusion import NetworkOutputs
from asd.detector.inference import batched, row_of
from asd.detector.section import SectionDetector
from asd.detector.verdict import Verdict
from asd.errors import AsdError, SilentRecordingError, from_os_error

Key = TypeVar("Key")


class Prediction(NamedTuple):
    """A recording's verdict, and the networks' outputs for the window that gave its score."""

    verdict: Verdict
    outputs: NetworkOutputs


@dataclass
class _Progress:
    """What is known of a recording while its windows are read and scored."""

    name: str = ""
    windows_read: int = 0
    finished_reading: bool = False
    error: AsdError | None = None
    scores: list[float] = field(default_factory=list)
    worst: tuple[float, float, float, NetworkOutputs] | None = None

    def add(self, score: float, start: float, end: float, outputs: Callable[[], NetworkOutputs]) -> None:
        self.scores.append(score)
        if not math.isfinite(score):
            self.error = AsdError(f"{self.name}: the score at {start:.1f} s is not a number; are the samples in range?")
        elif self.worst is None or score > self.worst[0]:
            self.worst = score, start, end, outputs()

    def result(self, section: SectionDetector) -> Prediction | AsdError:
        if self.error:
            return self.error
        assert self.worst is not None
        _, start, end, outputs = self.worst
        return Prediction(section.verdict(self.scores, start, end), outputs)


def predict_all(
    section: SectionDetector,
    recordings: Iterable[tuple[Key, Input | Clip]],
    channel: int | None = None,
    batch_size: int | None = None,
) -> Iterator[tuple[Key, Prediction | AsdError]]:
    """Score recordings of any length, in constant memory.

    Args:
        section: The detector of their machine and section.
        recordings: Each recording, with a key by which the caller knows it again.
        channel: The channel to score, in place of the one that was trained on.
        batch_size: Windows per batch, in place of the size that suits the device.

    Yields:
        Each key with the prediction, or with the reason why there is none. They come as they are finished.
    """
    audio, rate = section.audio, section.sample_rate
    if channel is not None and isinstance(audio, AudioSettings):
        audio = replace(audio, channel=channel)
    unfinished: dict[Key, _Progress] = {}

    def windows() -> Iterator[tuple[tuple[_Progress, float], Wave]]:
        for key, recording in recordings:
            unfinished[key] = progress = _Progress()
            try:
                source = open_input(recording.path) if isinstance(recording, Clip) else recording
                progress.name, audible = source.name, isinstance(source, Features)
                for start, samples in audio.windows(source, rate):
                    progress.windows_read, audible = progress.windows_read + 1, audible or not is_silent(samples)
                    yield (progress, start), samples
                if not audible:
                    raise SilentRecordingError(f"{source.name}: digital silence; check the microphone and the channel")
            except AsdError as error:
                progress.error = error
            except OSError as error:
                progress.error = from_os_error(error)
            progress.finished_reading = True

    def finished() -> list[tuple[Key, Prediction | AsdError]]:
        keys = [key for key, own in unfinished.items() if own.finished_reading and len(own.scores) == own.windows_read]
        return [(key, unfinished.pop(key).result(section)) for key in keys]

    for places, batch in batched(windows(), section.device, batch_size):
        scores, outputs = section.score_windows(batch)
        for row, ((progress, start), score) in enumerate(zip(places, scores.tolist(), strict=True)):
            progress.add(score, start, start + batch.shape[-1] / rate, partial(row_of, outputs, row))
        yield from finished()
    yield from finished()


def predict(section: SectionDetector, source: Input, channel: int | None = None) -> Prediction:
    """Score one recording. It scores as its worst window.

    Args:
        section: The detector of its machine and section.
        source: The recording.
        channel: The channel to score, in place of the one that was trained on.

    Returns:
        Its verdict and outputs.
    """
    ((_, result),) = predict_all(section, [(None, source)], channel)
    if isinstance(result, AsdError):
        raise result
    return result
