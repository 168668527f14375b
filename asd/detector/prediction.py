"""From recordings to verdicts. Windows of different recordings share batches."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

from asd.audio import AudioSettings, Features, Input, Wave, open_input
from asd.audio.silence import is_silent
from asd.data import Clip
from asd.detector.base_section import LASTING, LEVEL, PASSING, STOPPED_DB, BaseSection, BatchOutputs
from asd.detector.batching import stacked
from asd.detector.verdict import Verdict
from asd.errors import AsdError, SilentRecordingError, from_os_error

Key = TypeVar("Key")

_EXPLAINS = 0.25  # of the excess score may be left when a stretch that holds the whole event is omitted


class Prediction(NamedTuple):
    """A recording's verdict, with the window that gave it."""

    verdict: Verdict
    outputs: BatchOutputs
    """The networks' outputs for that window."""
    window: tuple[float, float]
    """Its start and end in seconds."""


class _Candidate(NamedTuple):
    score: float
    start: float
    end: float
    outputs: BatchOutputs


@dataclass
class _Progress:
    """What is known of a recording while its windows are read and scored."""

    section: BaseSection
    name: str = ""
    foreign_codec: bool = False
    windows_read: int = 0
    finished_reading: bool = False
    error: AsdError | None = None
    scores: list[list[float]] = field(default_factory=list)
    worst: dict[str, _Candidate] = field(default_factory=dict)
    """The window to show for each status."""

    def add(self, scores: list[float], start: float, end: float, outputs: Callable[[], BatchOutputs]) -> None:
        self.scores.append(scores)
        if not math.isfinite(scores[LASTING]):
            self.error = AsdError(f"{self.name}: the score at {start:.1f} s is not a number; are the samples in range?")
        quietest = self.section.decision.quietest
        running = quietest is None or quietest - scores[LEVEL] <= STOPPED_DB
        ranks = {
            "normal": scores[LASTING],
            "interference": scores[PASSING],
        }
        ranks |= {"anomalous": scores[LASTING]} if running else {"stopped": -start}
        worse = {name: rank for name, rank in ranks.items() if name not in self.worst or rank > self.worst[name].score}
        if worse:
            own = outputs()
            self.worst |= {status: _Candidate(rank, start, end, own) for status, rank in worse.items()}

    def result(self) -> Prediction | AsdError:
        if self.error:
            return self.error
        verdict = self.section.verdict(self.scores, self.worst["normal"].start, self.worst["normal"].end)
        if self.foreign_codec and verdict.status == "anomalous":
            return foreign_codec_error(self.name)
        _, start, end, outputs = self.worst.get(verdict.status, self.worst["normal"])
        first, last = _event(self.section, outputs) if verdict.status == "interference" else (0, 1)
        span = {"start": start + first * (end - start), "end": end - (1 - last) * (end - start)}
        return Prediction(replace(verdict, **span), outputs, (start, end))  # type: ignore[arg-type]


def foreign_codec_error(name: str) -> AsdError:
    """Make the error for a lossy recording that a detector of lossless ones flags.

    Args:
        name: The recording.

    Returns:
        An error that names the cause.
    """
    return AsdError(
        f"{name}: it sounds unusual, but it went through a lossy codec and no training clip did, which alone can be "
        "the cause. Score a WAV or FLAC recording, or teach healthy files of this format with `asd update`"
    )


def _event(section: BaseSection, outputs: BatchOutputs) -> tuple[float, float]:
    """Find the part of the window that is common to the stretches whose omission lowers the score most."""
    (whole, *parts), omitted = section.subset_scores(outputs)
    first, last = 0.0, 1.0
    for score, (begin, end) in sorted(zip(parts, omitted, strict=True)):
        if score - min(parts) <= _EXPLAINS * max(whole - min(parts), 0) and max(first, begin) + 0.05 < min(last, end):
            first, last = max(first, begin), min(last, end)
    return first, last


def _row_of(outputs: BatchOutputs, row: int) -> BatchOutputs:
    """Copy one window's outputs as a batch of one, so that the whole batch is not kept alive."""
    return {net: {name: value[[row]] for name, value in own.items()} for net, own in outputs.items()}


def predict_all(
    section: BaseSection,
    recordings: Iterable[tuple[Key, Input | Clip]],
    channel: int | None = None,
    batch_size: int | None = None,
) -> Iterator[tuple[Key, Prediction | AsdError]]:
    """Score recordings of any length, in constant memory.

    Args:
        section: The detector of their machine and section.
        recordings: Each recording, with a key by which the caller identifies it.
        channel: The channel to score, in place of the one that was trained on.
        batch_size: Windows per batch, in place of the size that suits the device.

    Yields:
        Each key with the prediction, or with the reason why there is none. They come as they are finished.
    """
    audio, rate = section.audio, section.sample_rate
    if channel is not None and isinstance(audio, AudioSettings):
        audio = replace(audio, channel=channel)
    advice = "; check the microphone and the channel"
    if isinstance(audio, AudioSettings) and audio.noise_channel is not None:
        advice = f" on channel {audio.channel} or {audio.noise_channel}, or one is a copy of the other"
    unfinished: dict[Key, _Progress] = {}

    def windows() -> Iterator[tuple[tuple[_Progress, float], Wave]]:
        for key, recording in recordings:
            unfinished[key] = progress = _Progress(section)
            try:
                source = open_input(recording.path) if isinstance(recording, Clip) else recording
                progress.name, audible = source.name, isinstance(source, Features)
                progress.foreign_codec = isinstance(audio, AudioSettings) and audio.is_foreign(source)
                for start, samples in audio.windows(source, rate):
                    progress.windows_read, audible = progress.windows_read + 1, audible or not is_silent(samples)
                    yield (progress, start), samples
                if not audible:
                    raise SilentRecordingError(f"{source.name}: digital silence{advice}")
            except AsdError as error:
                progress.error = error
            except OSError as error:
                progress.error = from_os_error(error)
            progress.finished_reading = True

    def finished() -> list[tuple[Key, Prediction | AsdError]]:
        keys = [key for key, own in unfinished.items() if own.finished_reading and len(own.scores) == own.windows_read]
        return [(key, unfinished.pop(key).result()) for key in keys]

    batches = stacked(windows(), lambda samples: batch_size or section.batch_size(samples))
    for places, batch, scores, outputs in section.map_batches(lambda own: own + section.score_windows(own[1]), batches):
        for row, ((progress, start), own) in enumerate(zip(places, scores.tolist(), strict=True)):
            progress.add(own, start, start + batch.shape[-1] / rate, partial(_row_of, outputs, row))
        yield from finished()
    yield from finished()


def predict(section: BaseSection, source: Input, channel: int | None = None) -> Prediction:
    """Score one recording. Its score is that of its highest-scoring window.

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
