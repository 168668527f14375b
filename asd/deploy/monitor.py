"""Scoring live audio window by window, so that each stretch of it counts once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from asd.audio import Source, Wave, open_array, open_file
from asd.data import Clip, Unit
from asd.deploy.alarm_audio import AlarmAudio
from asd.deploy.alarms import FEED, AlarmRule, AlarmState
from asd.deploy.journal import Journal, Place
from asd.deploy.messages import Mailing, describe
from asd.detector import Verdict
from asd.detector.base_detector import BaseDetector
from asd.detector.base_section import BaseSection
from asd.detector.prediction import foreign_codec_error
from asd.errors import AsdError, attempt
from asd.report.timeline import is_repeat

Event = dict[str, Any]


class Monitor:
    """Scores consecutive windows, and raises an alarm when enough recent ones are not normal.

    Windows do not overlap, except that a file's last window ends with the file. A short sound on the boundary of two
    windows counts for the second. Every event has `time`, `status`, `alarm` and `changes`. One with changes has
    their `ids`, and one that raises an alarm has the `audio` file if that is saved.

    Args:
        detector: A detector of audio.
        machine: Needed if the detector holds several and the files' paths do not say which.
        section: The section, with the same rule.
        rule: When an alarm is raised.
        history: An SQLite file that keeps every event, and from which a later monitor goes on.
        audio: Saves the audio around each alarm.
        mailing: The destinations for which each change is put in the journal's outbox.
    """

    def __init__(
        self,
        detector: BaseDetector,
        machine: str | None = None,
        section: str | None = None,
        rule: AlarmRule | None = None,
        history: Path | None = None,
        audio: AlarmAudio | None = None,
        mailing: Mailing | None = None,
    ) -> None:
        self.detector, self.machine, self.section, self.rule = detector, machine, section, rule or AlarmRule()
        for own in detector.select(machine, section):
            _ = own.audio_settings, own.sample_rate  # refuses features, and loads the networks
        self.journal, self.audio, self.mailing = Journal(history), audio, mailing or Mailing()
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
        event: Event = {"time": _stamp(datetime.now()), "status": "no data", "alarm": True}
        changes, self.states[FEED].alarm = [] if self.states[FEED].alarm else ["data lost"], True
        return self._recorded(event, {FEED: changes})

    def _block(self, own: BaseSection, block: Wave, across: Wave | None, rate: int) -> Event:
        if isinstance(samples := attempt(_read, own, block, rate), AsdError):
            return _error(samples)
        if self.audio:
            self.audio.add(own.unit, samples, own.sample_rate)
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
                if self.audio:
                    self.audio.add(unit, samples[max(round((place.judged - start) * rate), 0) :], rate)
                repeats = is_repeat(start, end, place.counted)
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

    def _window(self, own: BaseSection, samples: Wave, across: Wave | None) -> Event:
        """`across` is the window over the boundary with the previous one."""
        verdict = _verdict(own, samples)
        status, counted = verdict.status, any(self.states[own.unit].recent[-1:])
        if status == "normal" and not counted and across is not None and own.decision.passing:
            status = "interference" if _verdict(own, across).status == "interference" else status
        figures = {} if status == "dead microphone" else {"score": verdict.score, "threshold": verdict.threshold}
        return {**own.unit._asdict(), **figures, "status": status}

    def _counted(self, event: Event, unit: Unit | None, place: Place | None = None, repeats: bool = False) -> Event:
        changes: dict[Unit | None, list[str]] = {FEED: ["data back"] * self.states[FEED].alarm}
        self.states[FEED].alarm = False
        changes[unit] = self.rule.count(self.states[unit], event["status"], repeats)
        if unit:  # files that could not be opened have an alarm of their own, which good ones clear
            changes[None] = self.rule.count(self.states[None], "normal")
        return self._recorded(event | {"alarm": self.states[unit].alarm}, changes, place)

    def _recorded(self, event: Event, changes: dict[Unit | None, list[str]], place: Place | None = None) -> Event:
        """An alarm's audio is on the disk before the alarm is, so a message never names a file that a kill lost."""
        event["changes"], messages = [change for own in changes.values() for change in own], []
        for unit, own in changes.items():
            for change in own:
                notice = describe(change, unit, self.states[unit], event)
                event.setdefault("ids", []).append(notice["id"])
                audio = (
                    self.audio.save(unit, notice["id"]) if self.audio and unit and change == "alarm raised" else None
                )
                event |= {"audio": str(audio)} if audio else {}
                messages += self.mailing.messages(notice, audio)
        self.journal.add(event, {unit: self.states[unit] for unit in changes}, place, messages)
        return event


def _read(own: BaseSection, block: Wave, rate: int) -> Wave:
    return next(own.audio_settings.stretches(open_array(block, rate), [(0, 2**40)], own.sample_rate))


def _verdict(own: BaseSection, samples: Wave) -> Verdict:
    return own.verdict(own.score_windows(np.stack([samples]))[0].tolist(), 0, len(samples) / own.sample_rate)


def _windows(own: BaseSection, source: Source) -> Iterator[tuple[float, Wave, Wave | None]]:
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
