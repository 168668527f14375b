"""The windows that a fit trains on, with their classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from asd.clips import Clip, Unit
from asd.recordings import Window


@dataclass(frozen=True)
class Scope:
    """The machine and section that a fit is for. `None` is all of them."""

    machine: str | None = None
    section: str | None = None

    def covers(self, unit: Unit) -> bool:
        return self.machine in (None, unit.machine) and self.section in (None, unit.section)


@dataclass(frozen=True)
class Examples:
    windows: Sequence[Window]
    labels: Sequence[str]

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.labels))

    @cached_property
    def targets(self) -> list[int]:
        index = {name: number for number, name in enumerate(self.classes)}
        return [index[label] for label in self.labels]

    @cached_property
    def attributes(self) -> dict[str, list[str]]:
        return varied_attributes(self.windows)


def varied_attributes(windows: Sequence[Window]) -> dict[str, list[str]]:
    """The values of each attribute that has more than one."""
    values = defaultdict(set)
    for window in windows:
        for name, value in window.clip.attributes.items():
            values[name].add(value)
    return {name: sorted(values[name]) for name in sorted(values) if len(values[name]) > 1}


def condition(clip: Clip) -> str:
    """Machine, section and all attributes as one class."""
    return "/".join([str(clip.unit), *(f"{name}={value}" for name, value in sorted(clip.attributes.items()))])


def own_classes(classes: Sequence[str], unit: Unit) -> list[int]:
    """The classes that are a section or one of its conditions."""
    return [index for index, name in enumerate(classes) if f"{name}/".startswith(f"{unit}/")]
