"""The record of one recording, and the values that its fields can have."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

DEFAULT_MACHINE = "machine"
DEFAULT_SECTION = "00"

LABELS = {"normal": "normal", "anomaly": "anomaly", "abnormal": "anomaly", "anomalous": "anomaly"}
SPLITS = ("train", "test", "supplemental")
DOMAINS = ("source", "target")


class Unit(NamedTuple):
    """One section of one machine. Each has its own references and threshold."""

    machine: str
    section: str

    def __str__(self) -> str:
        return f"{self.machine}/{self.section}"


@dataclass(frozen=True)
class Clip:
    """A recording and what its layout says of it. `None` means that the layout does not say."""

    path: Path
    machine: str = DEFAULT_MACHINE
    section: str | None = None
    split: str | None = None
    domain: str | None = None
    label: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    machine_is_guess: bool = False
    """The layout names no machine, so `machine` is a folder's name or the default."""
    year: int | None = None
    """2020 or 2021 where the layout shows that year's metrics apply."""
    take: str | None = None
    """Clips with the same take in a manifest were recorded in one go."""
    time: str | None = None
    """When it was recorded, as a manifest's `time` column gives it."""

    @property
    def unit(self) -> Unit:
        """The clip's machine and section. The section is `00` if the layout names none."""
        return Unit(self.machine, self.section or DEFAULT_SECTION)

    @property
    def trainable(self) -> bool:
        """Whether the clip is not labelled anomalous, and is in the training split or in none."""
        return self.label != "anomaly" and self.split in (None, "train")

    @property
    def testable(self) -> bool:
        """Whether the clip has a label, and is in the test split or in none."""
        return self.label is not None and self.split in (None, "test")

    @property
    def is_known_fault(self) -> bool:
        """Whether it is an anomaly that lies beside the training clips, and not in a test split."""
        return self.label == "anomaly" and self.split in (None, "train")


def section_name(text: str) -> str:
    """Normalise a section's name.

    Args:
        text: A name such as `0`, `00`, `id_00` or `section_00`, which are all one section.

    Returns:
        The number with at least two digits. Any other name is returned as it is.
    """
    match = re.fullmatch(r"(?:id_|section_)?(\d+)(?:\.0+)?", text, re.IGNORECASE)
    return f"{int(match[1]):02d}" if match else text
