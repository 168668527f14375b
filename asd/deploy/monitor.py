"""Scoring live audio window by window, and deciding when to raise an alarm."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import torch

from asd.audio import Source, Wave, open_array, open_file
from asd.data import Clip, Unit
from asd.detector import Detector, Verdict
from asd.detector.prediction import foreign_codec_error
from asd.detector.section import SectionDetector
from asd.errors import AsdError, attempt

Event = dict[str, Any]


class Monitor:
    """Scores consecutive windows, and raises an alarm when enough recent ones are not normal.

    Windows do not overlap, except that a file's last window ends with the file. A short sound on the boundary of two
    windows counts for the second.

    Args:
        detector: A detector of audio.
        machine: Needed if the detector holds several and the files' paths do not say which.
        section: The section, with the same rule.
        needed: How many windows that are not normal raise an alarm.
        among: How many of a section's latest windows are counted.
    """

    def __init__(
        self,
        detector: Detector,
        machine: str | None = None,
        section: str | None = None,
        needed: int = 3,
        among: int = 5,
    ) -> None:
        if needed > among:
            raise AsdError(f"an alarm cannot need {needed} windows of the last {among}")
        self.detector, self.machine, self.section, self.needed = detector, machine, section, needed
        self.recent: dict[Unit | None, deque[bool]] = defaultdict(lambda: deque(maxlen=among))
        for own in detector.select(machine, section):
            _ = own.audio_settings, own.sample_rate  # refuses features, and loads the networks

    def files(self, clips: Iterable[Clip | None], timeout: float) -> Iterator[Event]:
        """Score files as they arrive. A file is taken to end at the time when it was last written.

        Args:
            clips: What `asd.deploy.feeds.new_files` gives.
            timeout: The seconds without a file after which `no data` is reported.

        Yields:
            An event for each window, each error and each timeout. Every event has `time`, `status` and `alarm`.
        """
        last_arrival = time.monotonic()
        for clip in clips:
            if clip:
                yield from self._file(clip)
                last_arrival = time.monotonic()
            elif time.monotonic() - last_arrival > timeout:
                yield _no_data()
                last_arrival = time.monotonic()

    def stream(self, blocks: Iterable[Wave | None], rate: int) -> Iterator[Event]:
        """Score a stream of raw audio. A block that is too short to score is skipped.

        Args:
            blocks: One window each, of shape (frames, channels). None is reported as `no data`.
            rate: Their sample rate in Hz.

        Yields:
            An event for each block. Every event has `time`, `status` and `alarm`.
        """
        own, start, previous = self.detector.profile(self.machine, self.section), 0.0, None
        for block in blocks:
            if block is None:
                yield _no_data()
                continue
            seconds = len(block) / rate
            if seconds >= own.audio_settings.min_seconds:
                place: Event = {"time": _stamp(datetime.now() - timedelta(seconds=seconds)), "source": "-"}
                place |= {"start": round(start, 3), "end": round(start + seconds, 3)}
                half = len(block) // 2
                across = None if previous is None else np.concatenate([previous[half - len(block) :], block[:half]])
                yield place | self._guarded(own, block, across, rate)
            start, previous = start + seconds, block

    def _guarded(self, own: SectionDetector, block: Wave, across: Wave | None, rate: int) -> Event:
        try:
            samples = _read(own, block, rate)
        except AsdError as error:
            return self._error(own.unit, error)
        boundary = None if across is None else attempt(_read, own, across, rate)
        return self._window(own, samples, None if isinstance(boundary, AsdError) else boundary)

    def _file(self, clip: Clip) -> Iterator[Event]:
        unit = None
        try:
            own, source = self.detector.profile(self.machine, self.section, clip), open_file(clip.path)
            unit, rate, seconds = own.unit, own.sample_rate, source.frames / source.rate
            began = datetime.fromtimestamp(clip.path.stat().st_mtime) - timedelta(seconds=seconds)
            for start, samples, across, overlaps in _windows(own, source):
                place: Event = {"time": _stamp(began + timedelta(seconds=start)), "source": str(clip.path)}
                place |= {"start": round(start, 3), "end": round(start + len(samples) / rate, 3)}
                event = self._window(own, samples, across, overlaps)
                if event["status"] == "anomalous" and own.audio_settings.is_foreign(source):
                    event |= {"status": "error", "error": str(foreign_codec_error(source.name))}
                yield place | event
        except (AsdError, OSError) as error:
            yield {"time": _stamp(datetime.now()), "source": str(clip.path), **self._error(unit, error)}

    def _window(self, own: SectionDetector, samples: Wave, across: Wave | None, overlaps: bool = False) -> Event:
        """`across` is the window over the boundary with the previous one, and `overlaps` whether this one shares it."""
        verdict, recent = _verdict(own, samples), self.recent[own.unit]
        status, counted = verdict.status, bool(recent and recent[-1])
        if status == "normal" and not counted and across is not None and own.decision.passing:
            status = "interference" if _verdict(own, across).status == "interference" else status
        if status == "interference" and overlaps and counted:
            recent.pop()  # it is probably the same sound
        figures = {} if status == "dead microphone" else {"score": verdict.score, "threshold": verdict.threshold}
        return {**own.unit._asdict(), **figures, **self._count(own.unit, status)}

    def _error(self, unit: Unit | None, error: Exception) -> Event:
        return {**self._count(unit, "error"), "error": str(error)}

    def _count(self, unit: Unit | None, status: str) -> Event:
        self.recent[unit].append(status != "normal")
        return {"status": status, "alarm": sum(self.recent[unit]) >= self.needed}


def _read(own: SectionDetector, block: Wave, rate: int) -> Wave:
    return next(own.audio_settings.stretches(open_array(block, rate), [(0, 2**40)], own.sample_rate))


def _verdict(own: SectionDetector, samples: Wave) -> Verdict:
    return own.verdict(own.score_windows(torch.tensor(samples)[None])[0].tolist(), 0, len(samples) / own.sample_rate)


def _windows(own: SectionDetector, source: Source) -> Iterator[tuple[float, Wave, Wave | None, bool]]:
    """Yield every other one of the half-overlapping windows, and the last, which ends with the recording.

    Each comes as its start, its samples, the window that was passed over before it, and whether it overlaps the
    previous one.
    """
    skipped = None
    for number, (start, samples) in enumerate(own.audio.windows(source, own.sample_rate)):
        if number % 2 == 0:
            yield start, samples, skipped[1] if skipped else None, False
        skipped = (start, samples) if number % 2 else None
    if skipped:
        yield *skipped, None, True


def _no_data() -> Event:
    return {"time": _stamp(datetime.now()), "status": "no data", "alarm": True}


def _stamp(moment: datetime) -> str:
    return moment.astimezone().isoformat(timespec="milliseconds")
