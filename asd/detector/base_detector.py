"""Finding the section that a recording belongs to and scoring it there, for trained and exported detectors alike."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from asd.audio import FeatureSettings, Input, as_features, open_array, open_input
from asd.data import Clip, Unit
from asd.data.clip import section_name
from asd.data.folders import read_folder
from asd.detector.base_section import BaseSection
from asd.detector.prediction import Prediction, predict, predict_all
from asd.detector.verdict import Verdict
from asd.errors import AsdError, attempt, unknown
from asd.files import StrPath
from asd.progress import track

log = logging.getLogger(__name__)

Section = TypeVar("Section", bound=BaseSection, covariant=True)


class BaseDetector(Generic[Section]):
    """Scores recordings of some machines and sections. Several threads may score at once.

    Args:
        sections: The detector of each machine and section.
        recipe: The settings that it was trained with, for people to read.
        others: Sections that it knows of and cannot score, as an exported model knows the rest of its detector.
    """

    def __init__(self, sections: Iterable[Section], recipe: dict[str, Any], others: Iterable[Unit] = ()) -> None:
        self.sections = {section.unit: section for section in sections}
        self.recipe, self.others = recipe, set(others)

    @property
    def units(self) -> list[Unit]:
        """The machines and sections that the detector was trained on."""
        return list(self.sections)

    @property
    def explainable(self) -> bool:
        """Whether a verdict can be explained with a picture. An exported model's cannot."""
        return all(section.explainable for section in self.sections.values())

    def score(
        self,
        audio: StrPath | ArrayLike,
        sample_rate: int | None = None,
        *,
        machine: str | None = None,
        section: str | int | None = None,
        channel: int | None = None,
    ) -> Verdict:
        """Score one recording.

        Args:
            audio: A file, or an array of samples, or of samples and channels in either order. A detector that was
                trained on features takes a `.npy` file or such an array.
            sample_rate: The rate of an array, in Hz.
            machine: Needed if the detector holds several and the file's path does not say which.
            section: The section, with the same rule.
            channel: The channel to score, in place of the one that was trained on.

        Returns:
            The score, the threshold and the decision.
        """
        source: Input
        if isinstance(audio, str | os.PathLike):
            source = open_input(Path(audio))
            return predict(self.profile(machine, section, read_folder(Path(audio))[0]), source, channel).verdict
        own = self.profile(machine, section)
        if sample_rate is not None:
            source = open_array(audio, sample_rate)
        elif isinstance(own.audio, FeatureSettings):
            source = as_features(audio)
        else:
            raise AsdError("a waveform needs its sample rate: score(waveform, sample_rate)")
        return predict(own, source, channel).verdict

    def score_clips(
        self, clips: Sequence[Clip], machine: str | None = None, section: str | None = None, channel: int | None = None
    ) -> list[Verdict | AsdError]:
        """Score many files in batches. A bad file does not stop the others.

        Args:
            clips: What `asd.clips.read_clips` gave.
            machine: The machine of all clips, in place of what their layout says.
            section: The section of all clips, in the same way.
            channel: The channel to score, in place of the one that was trained on.

        Returns:
            For each clip in order, its verdict or the reason why it has none.
        """
        predictions = self.predict_clips(clips, machine, section, channel)
        results = {index: result if isinstance(result, AsdError) else result.verdict for index, result in predictions}
        return [results[index] for index in range(len(clips))]

    def predict_clips(
        self, clips: Sequence[Clip], machine: str | None = None, section: str | None = None, channel: int | None = None
    ) -> Iterator[tuple[int, Prediction | AsdError]]:
        """Score many files section by section, so that only one section's networks are in memory.

        Args:
            clips: The files.
            machine: The machine of all clips, in place of what their layout says.
            section: The section of all clips, in the same way.
            channel: The channel to score, in place of the one that was trained on.

        Yields:
            Each clip's index, with its verdict and outputs or the reason why it has none. The order is not the clips'.
        """
        by_unit = defaultdict(list)
        for index, found in enumerate(self.sections_of(clips, machine, section)):
            if isinstance(found, AsdError):
                yield index, found
            else:
                by_unit[found.unit].append((index, clips[index]))
        for own in self._in_turn(sorted(by_unit)):
            yield from predict_all(own, track(by_unit[own.unit], f"Scoring {own.unit}"), channel)

    def _in_turn(self, units: Iterable[Unit]) -> Iterator[Section]:
        return (self.sections[unit] for unit in units)

    def sections_of(
        self, clips: Sequence[Clip], machine: str | None = None, section: str | None = None
    ) -> list[Section | AsdError]:
        """Find the section that each clip is scored against.

        Args:
            clips: The files.
            machine: The machine of all clips, in place of what their layout says.
            section: The section of all clips, in the same way.

        Returns:
            For each clip, its section's detector or the reason why there is none.
        """
        found = ((clip, attempt(self.profile, machine, section, clip)) for clip in clips)
        return [AsdError(f"{clip.path}: {own}") if isinstance(own, AsdError) else own for clip, own in found]

    def select(self, machine: str | None = None, section: str | None = None) -> list[Section]:
        """Pick some sections.

        Args:
            machine: Only this machine's. By default, those of every machine.
            section: Only the sections of this name.

        Returns:
            Their detectors.
        """
        chosen = list(self.sections.values())
        for kind, name in ("machine", machine), ("section", section and section_name(section)):
            if name is not None:
                _choose(kind, name, {getattr(own.unit, kind) for own in chosen})
                chosen = [own for own in chosen if getattr(own.unit, kind) == name]
        return chosen

    def profile(
        self, machine: str | None = None, section: str | int | None = None, clip: Clip | None = None
    ) -> Section:
        """Pick one section. A name that is given comes first, then what the clip's layout says, then the only choice.

        Args:
            machine: The machine's name.
            section: The section's name or number.
            clip: A clip that is to be scored.

        Returns:
            That section's detector.
        """
        if machine is None and clip:
            machine = self._machine_of(clip)
        machine = _choose("machine", machine, {unit.machine for unit in self.sections})
        if section is None and clip:
            section = clip.section
        sections = {unit.section for unit in self.sections if unit.machine == machine}
        section = _choose("section", None if section is None else section_name(str(section)), sections)
        return self.sections[Unit(machine, section)]

    def own_clips(self, clips: Sequence[Clip], machine: str | None = None, section: str | None = None) -> list[Clip]:
        """Pass over the clips whose path assigns them to a machine or section that is not being scored.

        Args:
            clips: Any clips.
            machine: The only machine that is scored. By default they all are.
            section: The only section, in the same way.

        Returns:
            The other clips. If all belong elsewhere, all are kept: the user has then named them on purpose.
        """
        kept = [clip for clip in clips if not self.is_for_another(clip, machine)] or list(clips)
        if any(clip.machine == machine for clip in kept):  # the others may be of machines that the detector lacks
            kept = [c for c in kept if c.machine == machine or (c.machine_is_guess and not (c.label or c.split))]
        if section and any(clip.section == section_name(section) for clip in kept):
            kept = [clip for clip in kept if clip.section in (section_name(section), None)]
        if len(kept) < len(clips):
            log.info("%d clips of other machines or sections are passed over.", len(clips) - len(kept))
        return kept

    def is_for_another(self, clip: Clip, machine: str | None = None) -> bool:
        """Tell whether a clip's path assigns it to a known machine or section that is not being scored.

        Args:
            clip: The clip.
            machine: The only machine that is scored. By default they all are.

        Returns:
            Whether to pass it over among clips of the right machine.
        """
        named, wanted = self._machine_of(clip), {machine} if machine else {unit.machine for unit in self.sections}
        if named in self._known_machines - wanted:
            return True
        return len(wanted) == 1 and (named or min(wanted), clip.section) in self.others

    @property
    def _known_machines(self) -> set[str]:
        return {unit.machine for unit in (*self.sections, *self.others)}

    def _machine_of(self, clip: Clip) -> str | None:
        """A plain folder may have a subfolder for each machine."""
        machines = self._known_machines
        if clip.machine in machines or not clip.machine_is_guess:
            return clip.machine
        return next((folder.name for folder in clip.path.absolute().parents if folder.name in machines), None)


def _choose(kind: str, name: str | None, known: set[str]) -> str:
    if name is None and len(known) > 1:
        raise AsdError(f"say which {kind} this is with --{kind} (known: {', '.join(sorted(known))})")
    if name is not None and name not in known:
        raise AsdError(f"{unknown(kind, name, known)}; --{kind} chooses one")
    return name or min(known)
