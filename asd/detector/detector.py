"""The detector as users hold it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from asd.audio import Source, open_array, open_file
from asd.clips import Clip, Unit
from asd.clips.clip import section_name
from asd.clips.folders import read_folder
from asd.detector import store
from asd.detector.profile import Profile
from asd.detector.verdict import Verdict
from asd.errors import AsdError, unknown
from asd.files import StrPath
from asd.progress import track


class Detector:
    """Judges recordings of the machines and sections that it was trained on."""

    def __init__(self, profiles: Iterable[Profile], recipe: dict[str, Any]) -> None:
        self.profiles = {profile.unit: profile for profile in profiles}
        self.recipe = recipe

    @classmethod
    def load(cls, folder: StrPath) -> "Detector":
        return cls(*store.load(Path(folder)))

    def save(self, folder: StrPath) -> None:
        """Write a new folder or replace a detector. If this fails, what was there still loads."""
        store.save(Path(folder), self.profiles.values(), self.recipe)

    @property
    def units(self) -> list[Unit]:
        return list(self.profiles)

    def score(
        self,
        audio: StrPath | ArrayLike,
        sample_rate: int | None = None,
        *,
        machine: str | None = None,
        section: str | int | None = None,
        channel: int | None = None,
    ) -> Verdict:
        """Judge a file, or a waveform with its `sample_rate`.

        `machine` and `section` are needed where the detector holds several and the file's path does not say.
        """
        if isinstance(audio, str | os.PathLike):
            path = Path(audio)
            source, clip = open_file(path), read_folder(path)[0]
        elif sample_rate is None:
            raise AsdError("a waveform needs its sample rate: score(waveform, sample_rate)")
        else:
            source, clip = open_array(audio, sample_rate), None
        return _judge(self.profile(machine, section, clip), source, channel)

    def score_clips(
        self, clips: Sequence[Clip], machine: str | None = None, section: str | None = None, channel: int | None = None
    ) -> list[Verdict | AsdError]:
        """A verdict or an error for each clip, in order. One bad file does not stop the others."""
        results: dict[int, Verdict | AsdError] = {}
        for index, profile in self.visit(clips, machine, section):
            try:
                if isinstance(profile, AsdError):
                    raise profile
                results[index] = _judge(profile, open_file(clips[index].path), channel)
            except AsdError as error:
                results[index] = error
            except OSError as error:
                results[index] = AsdError(f"{clips[index].path}: {error.strerror}")
        return [results[index] for index in range(len(clips))]

    def visit(
        self, clips: Sequence[Clip], machine: str | None = None, section: str | None = None
    ) -> Iterator[tuple[int, Profile | AsdError]]:
        """Each clip's index and profile, unit by unit, so that only one unit's networks are in memory."""
        placed = []
        for index, clip in enumerate(clips):
            try:
                placed.append((self.profile(machine, section, clip).unit, index))
            except AsdError as error:
                yield index, AsdError(f"{clip.path}: {error}")
        previous = None
        for unit, index in track(sorted(placed), "Scoring"):
            profile = self.profiles[unit]
            if previous is not None and previous is not profile:
                for network in set(previous.networks.values()) - set(profile.networks.values()):
                    network.release()
            previous = profile
            yield index, profile

    def select(self, machine: str | None = None, section: str | None = None) -> list[Profile]:
        """The profiles of one machine or section, or all of them."""
        chosen = list(self.profiles.values())
        for kind, name in ("machine", machine), ("section", section and section_name(section)):
            if name is not None:
                _choose(kind, name, {getattr(profile.unit, kind) for profile in chosen})
                chosen = [profile for profile in chosen if getattr(profile.unit, kind) == name]
        return chosen

    def profile(
        self, machine: str | None = None, section: str | int | None = None, clip: Clip | None = None
    ) -> Profile:
        """What the user names comes first, then what the clip's layout says, then the only choice."""
        machines = {unit.machine for unit in self.profiles}
        if machine is None and clip and (clip.machine in machines or not clip.machine_is_guess):
            machine = clip.machine
        machine = _choose("machine", machine, machines)
        if section is None and clip:
            section = clip.section
        sections = {unit.section for unit in self.profiles if unit.machine == machine}
        section = _choose("section", None if section is None else section_name(str(section)), sections)
        return self.profiles[Unit(machine, section)]


def _choose(kind: str, name: str | None, known: set[str]) -> str:
    if name is None and len(known) > 1:
        raise AsdError(f"say which {kind} this is with --{kind} (known: {', '.join(sorted(known))})")
    if name is not None and name not in known:
        raise AsdError(f"{unknown(kind, name, known)}; --{kind} chooses one")
    return name or min(known)


def _judge(profile: Profile, source: Source, channel: int | None) -> Verdict:
    return profile.judge(source, None if channel is None else replace(profile.hearing, channel=channel))
