"""CSV manifests: one row per recording."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote_to_bytes

from asd.data.clip import DEFAULT_MACHINE, DOMAINS, LABELS, SPLITS, Clip, section_name
from asd.data.tables import read_table
from asd.data.times import in_iso_form
from asd.errors import AsdError, unknown
from asd.files import write_csv

_COLUMNS = ("path", "machine", "section", "split", "domain", "label", "time", "take")
_VALUES: dict[str, Mapping[str, str]] = {
    "split": {name: name for name in SPLITS},
    "domain": {name: name for name in DOMAINS},
    "label": {**LABELS, "0": "normal", "1": "anomaly", "0.0": "normal", "1.0": "anomaly"},
}
_ATTRIBUTE = "attribute:"  # sets an attribute apart from a column of the same name


def read_manifest(path: Path) -> list[Clip]:
    """Read a CSV manifest.

    Args:
        path: The file. It needs a `path` column, and its relative paths start from its own folder.

    Returns:
        One clip for each row. Columns that are not fields of a clip become attributes.
    """
    clips = []
    for line, row in read_table(path, "path"):
        try:
            clips.append(_clip(row, path.parent))
        except AsdError as error:
            raise AsdError(f"{path}, line {line}: {error}") from None
    if times := {clip.time for clip in clips if clip.time}:
        readable = in_iso_form(times)
        clips = [replace(clip, time=readable.get(clip.time or "", clip.time)) for clip in clips]
    spellings: dict[str, str] = {}
    for machine in dict.fromkeys(clip.machine for clip in clips):
        plain = unicodedata.normalize("NFKC", machine).casefold().rstrip(".")
        if (first := spellings.setdefault(plain, machine)) != machine:
            raise AsdError(f"{path}: are '{first}' and '{machine}' one machine? Spell them alike, or further apart")
    return clips


def write_manifest(path: Path, clips: Sequence[Clip]) -> None:
    """Write a manifest with absolute file URIs, which `read_manifest` reads back whatever the files' names.

    Args:
        path: The file to write.
        clips: The clips.
    """
    names = sorted({name for clip in clips for name in clip.attributes})
    rows = [
        [clip.path.absolute().as_uri(), *(getattr(clip, column) for column in _COLUMNS[1:])]
        + [clip.attributes.get(name) for name in names]
        for clip in clips
    ]
    write_csv(path, [[*_COLUMNS, *(_ATTRIBUTE + name for name in names)], *rows])


def _clip(row: dict[str, str], folder: Path) -> Clip:
    if "path" not in row:
        raise AsdError("the path is empty")
    return Clip(
        folder / _path(row["path"]),
        machine=row.get("machine", DEFAULT_MACHINE),
        machine_is_guess="machine" not in row,
        section=section_name(row["section"]) if "section" in row else None,
        split=_choice(row, "split"),
        domain=_choice(row, "domain"),
        label=_choice(row, "label"),
        take=row.get("take"),
        time=row.get("time"),
        attributes={name.removeprefix(_ATTRIBUTE): cell for name, cell in row.items() if name not in _COLUMNS},
    )


def _path(cell: str) -> str:
    """A file URI can hold any name, even one with a backslash or with bytes that are not UTF-8."""
    if cell.startswith("file:///"):
        return os.fsdecode(unquote_to_bytes(cell.removeprefix("file:///" if os.name == "nt" else "file://")))
    return os.path.expanduser(cell.replace("\\", "/"))


def _choice(row: dict[str, str], column: str) -> str | None:
    if column not in row:
        return None
    if row[column].lower() not in _VALUES[column]:
        raise unknown(column, row[column], _VALUES[column])
    return _VALUES[column][row[column].lower()]
