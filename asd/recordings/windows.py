"""Cutting a machine's normal recordings into the windows that are trained on."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from asd.audio import WHOLE, Wave, cut, open_file, usable_band
from asd.clips import Clip, Unit
from asd.errors import AsdError
from asd.recordings.copies import originals
from asd.recordings.hearing import Hearing
from asd.recordings.survey import MIN_SECONDS, Recording, examine_all, refuse

log = logging.getLogger(__name__)

MIN_RECORDINGS = 5

_STRAYS = 0.1  # of the recordings
_LONGEST_CLIP, _WINDOW, _LONGEST_WINDOW = 20.0, 10.0, 600.0
_FEWEST_BLOCKS, _MOST_BLOCKS, _SHORTEST_BLOCK = 10, 12, 1.0


@dataclass(frozen=True)
class Window:
    """A stretch of a recording."""

    recording: Recording
    hearing: Hearing
    start: float
    seconds: float
    group: int = 0
    """Windows whose groups differ by at most 1 are too alike to vouch for each other."""
    digests: tuple[str, ...] = ()
    """The hashes of the recording and of its copies."""

    @property
    def clip(self) -> Clip:
        return self.recording.clip

    def read(self, rate: int) -> Wave:
        blocks = self.hearing.blocks(open_file(self.clip.path), rate, self.start)
        return next(cut(blocks, [(0, round(self.seconds * rate))]))


def read_windows(windows: Sequence[Window], rate: int) -> Iterator[Wave]:
    """Each window's samples, with one pass over each recording."""
    for (path, hearing), run in groupby(windows, lambda window: (window.clip.path, window.hearing)):
        spans = [(round(window.start * rate), round(window.seconds * rate)) for window in run]
        yield from cut(hearing.blocks(open_file(path), rate), spans)


def cut_windows(clips: Sequence[Clip], channel: int = 0, seconds: float | None = None) -> dict[Unit, list[Window]]:
    """The windows of each machine and section, without copies. File names and order play no part.

    Every file is checked first, and all bad ones are named in one error.
    """
    if seconds is not None and not MIN_SECONDS <= seconds <= _LONGEST_WINDOW:
        raise AsdError(f"the window must be from {MIN_SECONDS} to {_LONGEST_WINDOW:g} s, not {seconds:g}")
    by_unit, problems = defaultdict(list), []
    for found in examine_all(clips, channel):
        if isinstance(found, AsdError):
            problems.append(str(found))
        else:
            by_unit[found.clip.unit].append(found)
    distinct = {unit: _without_copies(_without_strays(members)) for unit, members in sorted(by_unit.items())}
    hearings = {unit: _hearing([*members], channel, seconds) for unit, members in distinct.items()}
    problems += [
        f"{member.clip.path}: too short: {member.seconds:.1f} s beside windows of {hearing.window:.1f} s"
        for unit, hearing in hearings.items()
        for member in distinct[unit]
        if member.seconds < hearing.min_seconds
    ]
    refuse(problems)
    return {unit: _cut_unit(unit, members, hearings[unit]) for unit, members in distinct.items()}


def cut_like(recordings: Sequence[Recording], hearing: Hearing, first_group: int) -> list[Window]:
    """More windows for a unit that has been cut before."""
    return _cut(_without_copies(recordings), hearing, in_blocks=False, group=first_group)


def hold_out(windows: Sequence[Window], share: float) -> list[Window]:
    """The windows of one machine and section that remain for a network when some are kept to set the threshold.

    It keeps `share` of the recordings, or up to 20 if that is at most a quarter, spread over domains and attributes.
    """
    if not share:
        return list(windows)
    kinds = {window.group: (window.clip.domain or "", sorted(window.clip.attributes.items())) for window in windows}
    groups = sorted(kinds, key=lambda group: (kinds[group], group))
    count = min(max(math.ceil(share * len(groups)), min(20, len(groups) // 4), 3), len(groups) - 2)
    if any(group + 1 in kinds for group in groups):  # blocks of time: one stretch costs only one gap
        held = set(sorted(groups)[-count:])
    else:
        held = {groups[(2 * index + 1) * len(groups) // (2 * count)] for index in range(count)}
    return [window for window in windows if not held & {window.group - 1, window.group, window.group + 1}]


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
    for recording, original in zip(ordered, originals(ordered), strict=True):
        distinct[ordered[original]].append(recording.digest)
    return distinct


def _hearing(recordings: Sequence[Recording], channel: int, seconds: float | None) -> Hearing:
    lengths = [recording.seconds for recording in recordings]
    seconds = seconds or (median(lengths) if median(lengths) <= _LONGEST_CLIP else _WINDOW)
    if len(recordings) < MIN_RECORDINGS:
        seconds = min(seconds, sum(lengths) / _FEWEST_BLOCKS)
    usual = sorted(recordings, key=lambda member: -member.silent_share)[len(recordings) // 25 :]  # a few may be faulty
    return Hearing(channel, min(recording.rate for recording in recordings), seconds, 0).allowing(usual)


def _cut_unit(unit: Unit, recordings: Mapping[Recording, list[str]], hearing: Hearing) -> list[Window]:
    few, total = len(recordings) < MIN_RECORDINGS, sum(recording.seconds for recording in recordings)
    if few and total < _FEWEST_BLOCKS * _SHORTEST_BLOCK:
        raise AsdError(
            f"{unit}: too little to learn from: {len(recordings)} different recordings of {total:.1f} s in all. "
            f"Give at least {MIN_RECORDINGS} recordings, or {_FEWEST_BLOCKS * _SHORTEST_BLOCK:.0f} s of sound"
        )
    windows = _cut(recordings, hearing, in_blocks=few)
    if len(windows) < MIN_RECORDINGS:
        raise AsdError(f"{unit}: too little sound once digital silence is left out; record more")
    return windows


def _cut(recordings: Mapping[Recording, list[str]], hearing: Hearing, in_blocks: bool, group: int = 0) -> list[Window]:
    windows = []
    for recording, digests in recordings.items():
        whole = recording.seconds <= WHOLE * hearing.window
        seconds = recording.seconds if whole else hearing.window
        count = 1 if whole else math.ceil(recording.seconds / seconds - 0.01)
        blocks = min(count, _MOST_BLOCKS) if in_blocks else 1
        silent = set(recording.silent_seconds)
        for index in range(count):
            start = index * (recording.seconds - seconds) / max(count - 1, 1)
            if whole or not silent.issuperset(range(int(start), max(int(start + seconds), int(start) + 1))):
                block = group + index * blocks // count
                windows.append(Window(recording, hearing, start, seconds, block, tuple(sorted(set(digests)))))
        group += blocks + 1
    return windows
