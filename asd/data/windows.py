"""Cutting a machine's normal recordings into the windows that are trained on."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from asd.audio import MIN_SECONDS, AudioSettings, FeatureSettings, InputSettings, Wave, holds_features
from asd.data.attributes import without_identifiers
from asd.data.clip import Clip, Unit
from asd.data.duplicates import originals
from asd.data.feature_checks import of_another_shape, of_the_rarer_kind
from asd.data.noise_channel import NoiseChannel, noise_channel_of, with_noise_channel
from asd.data.recordings import Recording, examine_all
from asd.data.section_audio import FEWEST_BLOCKS, MIN_RECORDINGS, audio_settings, check_first_channel, without_strays
from asd.data.takes import count_takes, takes_of
from asd.errors import AsdError, require_all

FEWEST_TAKES = 3
"""With fewer takes, stretches of time within them are held out in their place."""
_LONGEST_WINDOW = 600.0
_MOST_BLOCKS, _SHORTEST_BLOCK = 12, 1.0
_STRETCH = 6  # windows; holding out this many in a row shows how the machine drifts


@dataclass(frozen=True)
class Window:
    """A stretch of a recording."""

    recording: Recording
    audio: InputSettings
    start: float
    seconds: float
    group: int = 0
    """Windows whose groups differ by at most 1 come from the same take or block of time, and are held out together."""
    digests: tuple[str, ...] = ()
    """The hashes of the recording and of its copies."""
    number: int = 0
    """Tells the window from the section's others. The numbers are even, and within a take they follow in time."""
    take: int = 0
    """The same for all windows of one take."""

    def __hash__(self) -> int:
        return hash((self.recording.digest, self.start))  # hashing every field takes most of a large plan's time

    @property
    def clip(self) -> Clip:
        """The clip that the window is cut from."""
        return self.recording.clip

    @cached_property
    def level(self) -> float:
        """The window's RMS in dB against full scale. With one microphone it is that of the seconds that it touches."""
        if isinstance(self.audio, AudioSettings) and self.audio.noise_channel is not None:
            return 10 * math.log10(float(self.read(self.audio.recorded_rate).var()) + 1e-20)
        powers = self.recording.powers[int(self.start) : math.ceil(self.start + self.seconds - 0.01)]
        return 10 * math.log10(float(np.mean(powers if len(powers) else self.recording.powers[-1:])) + 1e-20)

    def read(self, rate: int) -> Wave:
        """Decode the window.

        Args:
            rate: The sample rate to give.

        Returns:
            Its samples.
        """
        return next(self.audio.read(self.clip.path, [(self.start, self.seconds)], rate))


def read_windows(windows: Sequence[Window], rate: int) -> Iterator[Wave]:
    """Decode many windows, with one pass over each recording.

    Args:
        windows: The windows, those of one recording together and in the order of time.
        rate: The sample rate to give.

    Yields:
        Each window's samples.
    """
    for (path, audio), run in groupby(windows, lambda window: (window.clip.path, window.audio)):
        yield from audio.read(path, [(window.start, window.seconds) for window in run], rate)


def cut_windows(
    clips: Sequence[Clip],
    channel: int | None = None,
    seconds: float | None = None,
    rate: int | None = None,
    noise_channel: NoiseChannel = "auto",
) -> dict[Unit, list[Window]]:
    """Check every file, and cut each section's different recordings into windows. All bad files are named in one error.

    Args:
        clips: The training clips.
        channel: The audio channel. By default it is 0, unless another is far louder; that is an error.
        seconds: The window's length. By default it is the clips' own.
        rate: The sample rate that will be used, if it is not the audio's own.
        noise_channel: A far microphone whose sound is cancelled. `auto` is channel 1 in the layout of DCASE 2026.

    Returns:
        The windows of each machine and section.
    """
    if seconds is not None and not MIN_SECONDS <= seconds <= _LONGEST_WINDOW:
        raise AsdError(f"the window must be from {MIN_SECONDS} to {_LONGEST_WINDOW:g} s, not {seconds:g}")
    clips, by_unit, problems = without_identifiers(clips), defaultdict(list), []
    for found in examine_all(clips, channel or 0):
        if isinstance(found, AsdError):
            problems.append(found)
        else:
            by_unit[found.clip.unit].append(found)
    if any(holds_features(clip.path) for clip in clips):
        problems += of_the_rarer_kind(clips) or [error for own in by_unit.values() for error in of_another_shape(own)]
        require_all(problems)
        return {unit: _feature_windows(unit, members) for unit, members in sorted(by_unit.items())}

    noises = {unit: noise_channel_of(members, channel, noise_channel) for unit, members in by_unit.items()}
    for unit, members in by_unit.items() if channel is None else ():
        if noises[unit] is None and (several := [member.clip for member in members if member.channels > 1]):
            check_first_channel(several)
    distinct = {unit: _without_copies(without_strays(members, rate)) for unit, members in sorted(by_unit.items())}
    settings = {unit: audio_settings([*members], channel or 0, seconds) for unit, members in distinct.items()}
    problems += [
        AsdError(f"{member.clip.path}: too short: {member.seconds:.1f} s beside windows of {audio.window:.1f} s")
        for unit, audio in settings.items()
        for member in distinct[unit]
        if member.seconds < audio.min_seconds
    ]
    require_all(problems)
    settings = {unit: with_noise_channel(own, [*distinct[unit]], noises[unit]) for unit, own in settings.items()}
    return {unit: _audio_windows(unit, members, settings[unit]) for unit, members in distinct.items()}


def cut_like(recordings: Sequence[Recording], audio: InputSettings, first: int) -> list[Window]:
    """Cut more recordings for a section that has been cut before.

    Args:
        recordings: The new recordings.
        audio: The section's settings.
        first: An even number, at least 2 above every group and number that the section has.

    Returns:
        Their windows.
    """
    return _cut(_without_copies(recordings), audio, may_use_blocks=False, first=first)


def _without_copies(recordings: Sequence[Recording]) -> dict[Recording, list[str]]:
    """Keep one of each set of copies, with the hashes of all of them."""
    ordered, distinct = sorted(recordings, key=lambda recording: recording.digest), defaultdict(list)
    found = originals([r.fingerprint for r in ordered], [r.digest for r in ordered], [r.seconds for r in ordered])
    for recording, original in zip(ordered, found, strict=True):
        distinct[ordered[original]].append(recording.digest)
    return distinct


def _feature_windows(unit: Unit, recordings: Sequence[Recording]) -> list[Window]:
    """Each different array is one window."""
    windows = _cut(_without_copies(recordings), FeatureSettings(recordings[0].channels, int(recordings[0].seconds)))
    if len(windows) < MIN_RECORDINGS:
        raise AsdError(f"{unit}: {len(windows)} different arrays are too few; give at least {MIN_RECORDINGS}")
    return windows


def _audio_windows(unit: Unit, recordings: Mapping[Recording, list[str]], audio: AudioSettings) -> list[Window]:
    total = sum(recording.seconds for recording in recordings)
    if len(recordings) < MIN_RECORDINGS and total < FEWEST_BLOCKS * _SHORTEST_BLOCK:
        raise AsdError(
            f"{unit}: too little to learn from: {len(recordings)} different recordings of {total:.1f} s in all. "
            f"Give at least {MIN_RECORDINGS} recordings, or {FEWEST_BLOCKS * _SHORTEST_BLOCK:.0f} s of sound"
        )
    windows = _cut(recordings, audio)
    if len(windows) < MIN_RECORDINGS:
        raise AsdError(f"{unit}: too little sound once digital silence is left out; record more")
    return windows


def _cut(
    recordings: Mapping[Recording, list[str]], audio: InputSettings, may_use_blocks: bool = True, first: int = 0
) -> list[Window]:
    found = takes_of(list(recordings), audio.channel if isinstance(audio, AudioSettings) else None)
    takes = [[window for own in take for window in _tile(own, audio, recordings[own])] for take in found]
    parts, step = [1] * len(takes), 2
    if may_use_blocks and count_takes([len(take) for take in takes]) < FEWEST_TAKES:
        parts = [min(max(len(take) // _STRETCH, 1), _MOST_BLOCKS) for take in takes]
        if sum(parts) < FEWEST_TAKES:  # short blocks, which are held out with their neighbours
            parts, step = [min(len(take), _MOST_BLOCKS) for take in takes], 1
    windows: list[Window] = []
    group = first
    for take, count in zip(takes, parts, strict=True):
        number = first + 2 * len(windows)
        windows += [
            replace(window, group=group + step * (index * count // len(take)), number=number + 2 * index, take=number)
            for index, window in enumerate(take)
        ]
        group += step * (count - 1) + 2
    return windows


def _tile(recording: Recording, audio: InputSettings, digests: list[str]) -> Iterator[Window]:
    """Cover the recording with windows that overlap as little as possible, and skip those of digital silence."""
    whole = recording.seconds <= 1.5 * audio.window
    seconds = recording.seconds if whole else audio.window
    count, silent = 1 if whole else math.ceil(recording.seconds / seconds - 0.01), set(recording.silent_seconds)
    for index in range(count):
        start = index * (recording.seconds - seconds) / max(count - 1, 1)
        if whole or not silent.issuperset(range(int(start), max(int(start + seconds), int(start) + 1))):
            yield Window(recording, audio, start, seconds, digests=tuple(sorted(set(digests))))
