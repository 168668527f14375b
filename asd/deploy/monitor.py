"""Scoring live audio window by window, so that each stretch of it counts once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from asd.audio import Source, Wave, open_array, open_file
from asd.data import Clip, Unit
from asd.deploy.alarms import AlarmRule, AlarmState
from asd.deploy.journal import Journal, Place
from asd.detector import Verdict
from asd.detector.prediction import foreign_codec_error
from asd.errors import AsdError, attempt

if TYPE_CHECKING:
    from asd.detector import Detector
    from asd.detector.section import SectionDetector

Event = dict[str, Any]

_FEED = Unit("", "")  # its alarm is the one for missing data
_NEW_SHARE = 0.9  # a window counts as one of its own if at least this share of it has not been counted


class Monitor:
    """Scores consecutive windows, and raises an alarm when enough recent ones are not normal.

    Windows do not overlap, except that a file's last window ends with the file. A short sound on the boundary of two
    windows counts for the second. Every event has `time`, `status`, `alarm` and `changes`.

    Args:
        detector: A detector of audio.
        machine: Needed if the detector holds several and the files' paths do not say which.
        section: The section, with the same rule.
        rule: When an alarm is raised.
        history: An SQLite file that keeps every event, and from which a later monitor goes on.
    """

    def __init__(
        self,
        detector: "Detector",
        machine: str | None = None,
        section: str | None = None,
        rule: AlarmRule | None = None,
        history: Path | None = None,
    ) -> None:
        self.detector, self.machine, self.section, self.rule = detector, machine, section, rule or AlarmRule()
        for own in detector.select(machine, section):
            _ = own.audio_settings, own.sample_rate  # refuses features, and loads the networks
        self.journal = Journal(history)
        self.states = defaultdict(AlarmState, self.journal.states())

    def files(self, clips: Iterable[Clip | None], timeout: float) -> Iterator[Event]:
        """Score files as they arrive. A file is taken to end at the time when it was last written.

        Args:
            clips: What `asd.deploy.feeds.new_files` gives.
            timeout: The seconds without new audio after which `no data` is reported.

        Yields:
            An event for each new window, each error and each timeout.
        """
        last_arrival = time.monotonic()
        for clip in clips:
            for event in self._file(clip) if clip else ():
                yield event
                last_arrival = time.monotonic()
            if not clip and time.monotonic() - last_arrival > timeout:
                yield self.no_data()
                last_arrival = time.monotonic()

    def stream(self, blocks: Iterable[Wave | None], rate: int) -> Iterator[Event]:
        """Score a stream of raw audio. A block that is too short to score is skipped.

        Args:
            blocks: One window each, of shape (frames, channels). None is reported as `no data`.
            rate: Their sample rate in Hz.

        Yields:
            An event for each block.
        """
        own, start, previous = self.detector.profile(self.machine, self.section), 0.0, None
        for block in blocks:
            if block is None:
                yield self.no_data()
                continue
            seconds = len(block) / rate
            if seconds >= own.audio_settings.min_seconds:
                event = _located("-", datetime.now() - timedelta(seconds=start + seconds), start, start + seconds)
                half = len(block) // 2
                across = None if previous is None else np.concatenate([previous[half - len(block) :], block[:half]])
                yield self._counted(event | self._block(own, block, across, rate), own.unit)
            start, previous = start + seconds, block

    def no_data(self) -> Event:
        """Report that no audio is arriving. It is an alarm at once, and the next window ends it.

        Returns:
            The event.
        """
        state = self.states[_FEED]
        event: Event = {"time": _stamp(datetime.now()), "status": "no data", "alarm": True}
        event["changes"], state.alarm = [] if state.alarm else ["data lost"], True
        self.journal.add(event, {_FEED: state})
        return event

    def _block(self, own: "SectionDetector", block: Wave, across: Wave | None, rate: int) -> Event:
        if isinstance(samples := attempt(_read, own, block, rate), AsdError):
            return _error(samples)
        boundary = None if across is None else attempt(_read, own, across, rate)
        return self._window(own, samples, None if isinstance(boundary, AsdError) else boundary)

    def _file(self, clip: Clip) -> Iterator[Event]:
        unit = None
        try:
            own, source = self.detector.profile(self.machine, self.section, clip), open_file(clip.path)
            unit, rate, seconds = own.unit, own.sample_rate, source.frames / source.rate
            place = self.journal.place_of(clip.path, source, own.audio.channel)
            began = datetime.fromtimestamp(place.written / 1e9) - timedelta(seconds=seconds)
            for start, samples, across in () if 0 < seconds <= place.judged else _windows(own, source):
                if (end := start + len(samples) / rate) <= place.judged:
                    continue
                repeats = end - place.counted < _NEW_SHARE * (end - start)
                place.judged, place.counted = end, place.counted if repeats else end
                event = _located(str(clip.path), began, start, end) | self._window(own, samples, across)
                if event["status"] == "anomalous" and own.audio_settings.is_foreign(source):
                    event |= _error(foreign_codec_error(source.name))
                yield self._counted(event, unit, place, repeats)
        except (AsdError, OSError) as error:
            bad = attempt(self.journal.place_of, clip.path, None)
            if isinstance(bad, AsdError) or bad.id is None:  # a file that has gone has no place
                event = {"time": _stamp(datetime.now()), "source": str(clip.path), **_error(error)}
                yield self._counted(event, unit, None if isinstance(bad, AsdError) else bad)

    def _window(self, own: "SectionDetector", samples: Wave, across: Wave | None) -> Event:
        """`across` is the window over the boundary with the previous one."""
        verdict = _verdict(own, samples)
        status, counted = verdict.status, any(self.states[own.unit].recent[-1:])
        if status == "normal" and not counted and across is not None and own.decision.passing:
            status = "interference" if _verdict(own, across).status == "interference" else status
        figures = {} if status == "dead microphone" else {"score": verdict.score, "threshold": verdict.threshold}
        return {**own.unit._asdict(), **figures, "status": status}

    def _counted(self, event: Event, unit: Unit | None, place: Place | None = None, repeats: bool = False) -> Event:
        changes = ["data back"] * self.states[_FEED].alarm
        self.states[_FEED].alarm = False
        changes += self.rule.count(self.states[unit], event["status"], repeats)
        if unit:  # files that could not be opened have an alarm of their own, which good ones clear
            changes += self.rule.count(self.states[None], "normal")
        event |= {"alarm": self.states[unit].alarm, "changes": changes}
        self.journal.add(event, {key: self.states[key] for key in (unit, None, _FEED)}, place)
        return event


def _read(own: "SectionDetector", block: Wave, rate: int) -> Wave:
    return next(own.audio_settings.stretches(open_array(block, rate), [(0, 2**40)], own.sample_rate))


def _verdict(own: "SectionDetector", samples: Wave) -> Verdict:
    return own.verdict(own.score_windows(np.stack([samples]))[0].tolist(), 0, len(samples) / own.sample_rate)


def _windows(own: "SectionDetector", source: Source) -> Iterator[tuple[float, Wave, Wave | None]]:
    """Yield every other one of the half-overlapping windows, and the last, which ends with the recording.

    Each comes as its start, its samples, and the window that was passed over before it.
    """
    skipped = None
    for number, (start, samples) in enumerate(own.audio.windows(source, own.sample_rate)):
        if number % 2 == 0:
            yield start, samples, skipped[1] if skipped else None
        skipped = (start, samples) if number % 2 else None
    if skipped:
        yield *skipped, None


def _located(source: str, began: datetime, start: float, end: float) -> Event:
    moment = _stamp(began + timedelta(seconds=start))
    return {"time": moment, "source": source, "start": round(start, 3), "end": round(end, 3)}


def _error(error: Exception) -> Event:
    return {"status": "error", "error": str(error)}


def _stamp(moment: datetime) -> str:
    return moment.astimezone().isoformat(timespec="milliseconds")
