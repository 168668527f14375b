"""Which windows a fit trains on, and the class of each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from asd.data import Unit, Window
from asd.data.attributes import varied_attributes
from asd.errors import AsdError, UnsuitableDataError, unknown

OUTLIER = "outlier"


@dataclass(frozen=True)
class Scope:
    """The machine and section that a fit is for. `None` is all of them."""

    machine: str | None = None
    section: str | None = None

    def covers(self, unit: Unit) -> bool:
        """Test a section.

        Args:
            unit: A machine and section.

        Returns:
            Whether the fit is for it.
        """
        return self.machine in (None, unit.machine) and self.section in (None, unit.section)


@dataclass(frozen=True)
class Labelling:
    """Gives windows their classes."""

    uses_other_sections: ClassVar[bool] = False
    """Whether windows of machines and sections outside the fit's scope are wanted."""

    def labels(self, windows: Sequence[Window], scope: Scope) -> dict[Window, str]:
        """Pick and label windows.

        Args:
            windows: The normal windows.
            scope: What the fit is for.

        Returns:
            The class of each window that is used.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Sections(Labelling):
    """Each machine's section is a class, named `MACHINE/SECTION`."""

    def labels(self, windows: Sequence[Window], scope: Scope) -> dict[Window, str]:
        """Label every window. See `Labelling.labels`."""
        return {window: str(window.clip.unit) for window in windows}


@dataclass(frozen=True)
class Conditions(Labelling):
    """Each section with each combination of attributes is a class, such as `fan/00/speed=low`."""

    def labels(self, windows: Sequence[Window], scope: Scope) -> dict[Window, str]:
        """Label every window. See `Labelling.labels`."""
        return {
            window: "/".join([str(window.clip.unit), *map("=".join, sorted(window.clip.attributes.items()))])
            for window in windows
        }


@dataclass(frozen=True)
class Attribute(Labelling):
    """The values of one attribute are the classes. Clips without it are left out.

    Args:
        name: The attribute. It may be left out if only one attribute varies.
    """

    name: str | None = None

    def labels(self, windows: Sequence[Window], scope: Scope) -> dict[Window, str]:
        """Label the windows that have the attribute. See `Labelling.labels`."""
        varied = list(varied_attributes(window.clip for window in windows))
        if self.name is None and not varied:
            raise UnsuitableDataError("an attribute classifier needs an attribute with more than one value")
        if self.name is None and len(varied) > 1:
            raise AsdError(f"say which attribute to classify with --model.attribute (known: {', '.join(varied)})")
        name = self.name or varied[0]
        if not (labels := {w: w.clip.attributes[name] for w in windows if name in w.clip.attributes}):
            raise unknown("attribute", name, (known for window in windows for known in window.clip.attributes))
        return labels


@dataclass(frozen=True)
class OneAgainstRest(Labelling):
    """The fit's one section is a class. Its machine's other sections and some other machines' clips are `outlier`.

    Args:
        other_machines: The share of other machines' clips that serve as outliers, picked by their content's hash.
        clean: Drop outliers whose attributes equal those of a clip of the section. A clip without attributes stays.
    """

    other_machines: float = 0.1
    clean: bool = False
    uses_other_sections: ClassVar[bool] = True

    def labels(self, windows: Sequence[Window], scope: Scope) -> dict[Window, str]:
        """Label the section and its outliers. See `Labelling.labels`."""
        positives = [window for window in windows if scope.covers(window.clip.unit)]
        units = sorted({window.clip.unit for window in positives})
        if len(units) != 1:
            listed = ", ".join(map(str, units))
            raise AsdError(
                f"a binary classifier is for one section: choose with --data.machine and --data.section ({listed})"
            )
        (unit,) = units
        siblings = [w for w in windows if w.clip.machine == unit.machine and w.clip.unit != unit]
        negatives = siblings + _of_other_machines(windows, unit.machine, self.other_machines)
        if self.clean:
            taken = {frozenset(window.clip.attributes.items()) for window in positives} - {frozenset()}
            negatives = [window for window in negatives if frozenset(window.clip.attributes.items()) not in taken]
        if not negatives:
            cause = "cleaning left none" if siblings else "the data has none"
            raise UnsuitableDataError(
                f"a binary classifier for {unit} needs other sections or machines as negatives, and {cause}"
            )
        return dict.fromkeys(positives, str(unit)) | dict.fromkeys(negatives, OUTLIER)


@dataclass(frozen=True)
class SectionsAgainstRest(Labelling):
    """Each section of the fit's one machine is a class, and some other machines' clips are `outlier`.

    Args:
        other_machines: The share of other machines' clips that serve as outliers, picked by their content's hash.
    """

    other_machines: float = 0.1
    uses_other_sections: ClassVar[bool] = True

    def labels(self, windows: Sequence[Window], scope: Scope) -> dict[Window, str]:
        """Label the machine's sections and the outliers. See `Labelling.labels`."""
        machines = sorted({window.clip.machine for window in windows if scope.covers(window.clip.unit)})
        if len(machines) != 1:
            raise AsdError(f"binary heads are for one machine: choose with --data.machine ({', '.join(machines)})")
        labels = {window: str(window.clip.unit) for window in windows if window.clip.machine == machines[0]}
        labels |= dict.fromkeys(_of_other_machines(windows, machines[0], self.other_machines), OUTLIER)
        if len(set(labels.values())) < 2:
            raise UnsuitableDataError(
                f"binary heads for {machines[0]} need other sections or machines as negatives, and the data has none"
            )
        return labels


def _of_other_machines(windows: Sequence[Window], machine: str, share: float) -> list[Window]:
    others = sorted((w for w in windows if w.clip.machine != machine), key=lambda w: w.recording.digest)
    return others[: round(share * len(others))]


def own_classes(classes: Sequence[str], unit: Unit) -> list[int]:
    """Find the classes that stand for a section.

    Args:
        classes: A network's class names.
        unit: The machine and section.

    Returns:
        The indices of the classes that are the section or one of its conditions.
    """
    return [index for index, name in enumerate(classes) if f"{name}/".startswith(f"{unit}/")]


def spans_sections(classes: Collection[str]) -> bool:
    """Tell whether a classifier can confuse one section with something else, as scores from its logits need.

    Args:
        classes: A network's class names.

    Returns:
        Whether they stand for more than one section.
    """
    return len({tuple(name.split("/")[:2]) for name in classes}) > 1
