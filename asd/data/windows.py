"""Cutting a machine's normal recordings into the windows that are trained on."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from asd.audio import (
    MIN_SECONDS,
    WHOLE,
    AudioSettings,
    FeatureSettings,
    InputSettings,
    Wave,
    holds_features,
    usable_band,
)
from asd.data.attributes import without_identifiers
from asd.data.clip import Clip, Unit
from asd.data.duplicates import originals
from asd.data.feature_checks import of_another_shape, of_the_rarer_kind
from asd.data.recordings import Recording, examine_all
from asd.errors import AsdError, require_all

log = logging.getLogger(__name__)

MIN_RECORDINGS = 5

_STRAYS = 0.1  # of the recordings
_LONGEST_CLIP, _WINDOW, _LONGEST_WINDOW = 20.0, 10.0, 600.0
_FEWEST_BLOCKS, _MOST_BLOCKS, _SHORTEST_BLOCK = 10, 12, 1.0


@dataclass(frozen=True)
class Window:
    """A stretch of a recording."""

    recording: Recording
    audio: InputSettings
    start: float
    seconds: float
    group: int = 0
    """Windows whose groups differ by at most 1 come from the same stretch of sound, and are held out together."""
    digests: tuple[str, ...] = ()
    """The hashes of the recording and of its copies."""

    @property
    def clip(self) -> Clip:
        return self.recording.clip

    def read(self, rate: int) -> Wave:
        return next(self.audio.read(self.clip.path, [(self.start, self.seconds)], rate))


def read_windows(windows: Sequence[Window], rate: int) -> Iterator[Wave]:
    """Each window's samples, with one pass over each recording."""
    for (path, audio), run in groupby(windows, lambda window: (window.clip.path, window.audio)):
        yield from audio.read(path, [(window.start, window.seconds) for window in run], rate)


def cut_windows(clips: Sequence[Clip], channel: int = 0, seconds: float | None = None) -> dict[Unit, list[Window]]:
    """The windows of each machine and section, without copies. File names and order play no part.

    Every file is checked first, and all bad ones are named in one error.
    """
    if seconds is not None and not MIN_SECONDS <= seconds <= _LONGEST_WINDOW:
        raise AsdError(f"the window must be from {MIN_SECONDS} to {_LONGEST_WINDOW:g} s, not {seconds:g}")
    by_unit, problems = defaultdict(list), []
    clips = without_identifiers(clips)
    for found in examine_all(clips, channel):
        if isinstance(found, AsdError):
            problems.append(found)
        else:
            by_unit[found.clip.unit].append(found)
    if any(holds_features(clip.path) for clip in clips):
        problems += of_the_rarer_kind(clips) or [error for own in by_unit.values() for error in of_another_shape(own)]
        require_all(problems)
        return {unit: _feature_windows(unit, members) for unit, members in sorted(by_unit.items())}
    distinct = {unit: _without_copies(_without_strays(members)) for unit, members in sorted(by_unit.items())}
    settings = {unit: _audio_settings([*members], channel, seconds) for unit, members in distinct.items()}
    problems += [
        AsdError(f"{member.clip.path}: too short: {member.seconds:.1f} s beside windows of {audio.window:.1f} s")
        for unit, audio in settings.items()
        for member in distinct[unit]
        if member.seconds < audio.min_seconds
    ]
    require_all(problems)
    return {unit: _cut_unit(unit, members, settings[unit]) for unit, members in distinct.items()}


def cut_like(recordings: Sequence[Recording], audio: InputSettings, first_group: int) -> list[Window]:
    """More windows for a unit that has been cut before."""
    return _cut(_without_copies(recordings), audio, in_blocks=False, group=first_group)


def _feature_windows(unit: Unit, recordings: Sequence[Recording]) -> list[Window]:
    """Each different array is one window."""
    usual = recordings[0].channels, int(recordings[0].seconds)
    windows = _cut(_without_copies(recordings), FeatureSettings(*usual), in_blocks=False)
    if len(windows) < MIN_RECORDINGS:
        raise AsdError(f"{unit}: {len(windows)} different arrays are too few; give at least {MIN_RECORDINGS}")
    return windows


def _without_strays(recordings: Sequence[Recording]) -> list[Recording]:
    """The lowest sample rate decides what is heard, so a few files of a lower one would blind the detector."""
    counts = Counter(usable_band(recording.rate) for recording in recordings)
    band = min((band for band, count in counts.items() if count >= _STRAYS * len(recordings)), default=0)
    for recording in recordings:
        if usable_band(recording.rate) < band:
            log.warning("%s is left out: at %d Hz it lacks the others' band.", recording.clip.path, recording.rate)
    return [recording for recording in recordings if usable_band(recording.rate) >= band]


def _without_copies(recordings: Sequence[Recording]) -> dict[Recording, list[str]]:
    """Each different sound, with the hashes of all its files."""
    ordered, distinct = sorted(recordings, key=lambda recording: recording.digest), defaultdict(list)
    found = originals([r.fingerprint for r in ordered], [r.digest for r in ordered], [r.seconds for r in ordered])
    for recording, original in zip(ordered, found, strict=True):
        distinct[ordered[original]].append(recording.digest)
    return distinct


def _audio_settings(recordings: Sequence[Recording], channel: int, seconds: float | None) -> AudioSettings:
    lengths = [recording.seconds for recording in recordings]
    seconds = seconds or (median(lengths) if median(lengths) <= _LONGEST_CLIP else _WINDOW)
    if len(recordings) < MIN_RECORDINGS:
        seconds = min(seconds, sum(lengths) / _FEWEST_BLOCKS)
    usual = sorted(recordings, key=lambda member: -member.silent_share)[len(recordings) // 25 :]  # a few may be faulty
    return AudioSettings(channel, min(recording.rate for recording in recordings), seconds, 0).allowing(
        member.silent_share for member in usual
    )


def _cut_unit(unit: Unit, recordings: Mapping[Recording, list[str]], audio: AudioSettings) -> list[Window]:
    few, total = len(recordings) < MIN_RECORDINGS, sum(recording.seconds for recording in recordings)
    if few and total < _FEWEST_BLOCKS * _SHORTEST_BLOCK:
        raise AsdError(
            f"{unit}: too little to learn from: {len(recordings)} different recordings of {total:.1f} s in all. "
            f"Give at least {MIN_RECORDINGS} recordings, or {_FEWEST_BLOCKS * _SHORTEST_BLOCK:.0f} s of sound"
        )
    windows = _cut(recordings, audio, in_blocks=few)
    if len(windows) < MIN_RECORDINGS:
        raise AsdError(f"{unit}: too little sound once digital silence is left out; record more")
    return windows


def _cut(
    recordings: Mapping[Recording, list[str]], audio: InputSettings, in_blocks: bool, group: int = 0
) -> list[Window]:
    windows = []
    for recording, digests in recordings.items():
        whole = recording.seconds <= WHOLE * audio.window
        seconds = recording.seconds if whole else audio.window
        count = 1 if whole else math.ceil(recording.seconds / seconds - 0.01)
        blocks = min(count, _MOST_BLOCKS) if in_blocks else 1
        silent = set(recording.silent_seconds)
        for index in range(count):
            start = index * (recording.seconds - seconds) / max(count - 1, 1)
            if whole or not silent.issuperset(range(int(start), max(int(start + seconds), int(start) + 1))):
                block = group + index * blocks // count
                windows.append(Window(recording, audio, start, seconds, block, tuple(sorted(set(digests)))))
        group += blocks + 1
    return windows
