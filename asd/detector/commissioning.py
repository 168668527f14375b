"""Whether a section's detector can be trusted, and if not, what to do about it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from asd.data.takes import count_takes, usual_take
from asd.detector.threshold import clips_needed

ENOUGH_TAKES = 5
_MOST_LISTED = 20
_SENSITIVE_DB = -6  # a detector that is ready detects each kind of added fault at this level or below


@dataclass(frozen=True)
class LeftOut:
    """A stretch of the training audio that was not used."""

    name: str
    start: float | None
    """In seconds. An array of features has no times."""
    end: float | None
    cause: str


@dataclass(frozen=True)
class Commissioning:
    """What calibration found out about a section's detector."""

    takes: int
    """The independent takes among the training recordings."""
    held_out: int
    """The windows whose scores set the threshold."""
    needed: int
    """How many such windows the false-alarm rate needs."""
    in_sample: bool
    left_out: list[LeftOut] = field(default_factory=list)
    lone_takes: list[str] = field(default_factory=list)
    """A recording of each take that is far from every other take."""
    faintest: dict[str, int | None] = field(default_factory=dict)
    """For an added `tone`, `impacts` and `leak`, the faintest level in dB that is detected, or None."""
    known_faults: list[bool] = field(default_factory=list)
    """For each labelled anomaly beside the training clips, whether it is flagged."""
    single_clips: bool = False
    """Whether most takes are one window, so that they may be parts of longer ones."""
    untested: bool = False
    """Whether the detector is of audio and has no self-test, as in format 1."""
    not_learned: bool = False
    """Whether most of its members are networks that ended no better than chance."""

    @classmethod
    def of(cls, takes: Sequence[int], held_out: int, false_alarm_rate: float, in_sample: bool) -> "Commissioning":
        """Start a report.

        Args:
            takes: The take of each training window.
            held_out: The windows whose scores set the threshold.
            false_alarm_rate: The rate that was asked for.
            in_sample: Whether a network was trained on those windows.

        Returns:
            A report with nothing left out and nothing tested.
        """
        sizes, needed = list(Counter(takes).values()), clips_needed(false_alarm_rate)
        return cls(count_takes(sizes), held_out, needed, in_sample, single_clips=usual_take(sizes) == 1)

    @property
    def state(self) -> Literal["ready", "record more", "unusable"]:
        """Whether the detector is `ready`, needs more recordings, or is `unusable`."""
        return "unusable" if self.not_learned or self._blindness() else "record more" if self.advice else "ready"

    @property
    def advice(self) -> list[str]:
        """The reasons why the detector is not `ready`, and what to do about them, in sentences."""
        advice = self._blindness()
        weak = [kind for kind, level in self.faintest.items() if level is None or level > _SENSITIVE_DB]
        if weak and not advice:
            kinds = ", ".join(weak)
            advice.append(f"It catches an added fault ({kinds}) only if that is as loud as the machine, or not at all.")
        if self.not_learned:
            advice.append("Its training ended no better than chance. Train for longer, or use the default recipe.")
        elif advice:
            advice.append(
                "The healthy recordings differ too much. Remove any that are faulty, record closer to the machine, and "
                "give each speed, load and background at least two takes."
            )
        if self.takes < ENOUGH_TAKES:
            advice.append(
                f"There {'is 1 independent take' if self.takes == 1 else f'are {self.takes} independent takes'}, so "
                f"day-to-day variation is {'unmeasured' if self.takes < 3 else 'barely measured'}. Record "
                f"{ENOUGH_TAKES - self.takes} more on other days or after a restart, of at least four windows each. "
                "Files count as one take if the sound of each runs on into the next."
            )
        if self.lone_takes:
            other, places = (
                "take" if self.takes > 1 else "stretch",
                ", or the one in ".join(dict.fromkeys(self.lone_takes)),
            )
            advice.append(
                f"No other {other} sounds like the one in {places}. If "
                "it is faulty, remove it. If it is a speed, load or temperature of its own, record that once more."
            )
        if self.in_sample:
            advice.append("No clip was held out of training, so expect more false alarms than asked for.")
        elif self.held_out < self.needed:
            remedy = f"Record {self.needed / self.held_out:.2g} times as much in all."
            if self.takes >= 4 * self.needed:  # a network was trained on the others
                remedy = f"Train with data.holdout at {math.ceil(125 * self.needed / self.takes) / 100:g} or more."
            advice.append(
                f"The false-alarm rate needs {self.needed} held-out clips and there are {self.held_out}, so the "
                f"threshold is an estimate. {remedy}"
            )
        if self.untested:
            advice.append("Train it again from the recordings to get a self-test.")
        if self.known_faults and 0 < 2 * sum(self.known_faults) < len(self.known_faults):
            advice.append("It misses most known faults. Record closer to the machine, or allow more false alarms.")
        return advice

    def findings(self) -> Iterator[str]:
        """Put the report into words.

        Yields:
            What was left out, the self-test, the known faults, and the advice.
        """
        for stretch in self.left_out[:_MOST_LISTED]:
            times = "" if stretch.start is None else f", {stretch.start:.1f} to {stretch.end:.1f} s"
            yield f"Left out: {stretch.name}{times}: {stretch.cause}."
        if len(self.left_out) > _MOST_LISTED:
            yield f"{len(self.left_out) - _MOST_LISTED} more stretches were left out; detector.json lists them."
        if self.left_out:
            yield "If such a clip is healthy, `asd update` with its file takes it back in."
        if self.faintest:
            levels = (f"{kind} {'missed' if level is None else f'{level} dB'}" for kind, level in self.faintest.items())
            yield f"Faintest added fault that it catches, against the machine's level: {', '.join(levels)}."
        else:
            yield "Its sensitivity is untested, since it was made without the audio that the self-test adds faults to."
        if self.known_faults:
            yield f"It finds {sum(self.known_faults)} of {len(self.known_faults)} known faults."
        if self.single_clips and self.faintest:
            yield (
                "Most clips count as takes of their own. If they were cut from longer recordings, expect more false "
                "alarms than asked for, or name their takes in a manifest's `take` column."
            )
        yield from self.advice

    def _blindness(self) -> list[str]:
        missed, reasons = [kind for kind, level in self.faintest.items() if level is None], []
        if len(missed) >= 2:
            reasons.append(f"It misses an added fault ({', '.join(missed)}) even as loud as the machine.")
        if self.known_faults and not any(self.known_faults):
            reasons.append(f"A detector that finds none of the {len(self.known_faults)} known faults is blind.")
        return reasons
