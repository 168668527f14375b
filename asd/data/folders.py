"""Folder layouts: DCASE, MIMII and plain folders."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

from asd.audio import CLIP_SUFFIXES
from asd.data.clip import DEFAULT_MACHINE, LABELS, SPLITS, Clip, section_name
from asd.data.names import UNPAIRED, parse_name
from asd.data.tables import read_table
from asd.files import legible

_TEST_FOLDERS_2021 = {"source_test": "source", "target_test": "target"}
_TABLES = "attribute*.csv"
_ID_FOLDER = re.compile(r"(id|section)_\d+")


def read_folder(root: Path, passed_over: list[Path] | None = None) -> list[Clip]:
    """List the recordings in a folder and its subfolders.

    Args:
        root: A folder, or a single recording.
        passed_over: It gets the files whose suffix is not that of a clip, apart from attribute tables.

    Returns:
        The clips in name order, with what their names, folders and attribute tables say about them.
    """
    is_folder = root.is_dir()
    top = Path(os.path.abspath(root if is_folder else root.parent))
    while _is_structural(top.name):  # the folders above `pump/id_00/normal` still describe its clips
        top = top.parent
    attribute_table, has_2021_folders = cache(_attribute_table), cache(_has_2021_folders)
    clips = []
    for path in _walk(root, set()) if is_folder else [root]:
        if is_folder and path.suffix.lower() not in CLIP_SUFFIXES:
            if passed_over is not None and not path.match(_TABLES):
                passed_over.append(path)
            continue
        below = Path(os.path.abspath(path)).parent.relative_to(top).parts
        depth = next((index for index, name in enumerate(below) if _is_structural(name)), 0)
        machine_folder = top.joinpath(*below[:depth])
        clip = _place(parse_name(path), machine_folder.name, [name.lower() for name in below[depth:]])
        if not clip.machine_is_guess:
            listed = attribute_table(machine_folder).get(path.name, {})
            named = {} if listed and clip.attributes.keys() == {UNPAIRED} else clip.attributes
            clip = replace(
                clip,
                attributes={**named, **listed},
                year=2021 if has_2021_folders(machine_folder) else clip.year,
            )
        clips.append(clip)
    return clips


def supplemental_folder(clip: Clip) -> Path:
    """Say where DCASE 2025 keeps a machine's supplemental clips.

    Args:
        clip: One of the machine's training clips.

    Returns:
        The folder, which need not exist.
    """
    return clip.path.absolute().parent.parent / "supplemental"


def _is_structural(name: str) -> bool:
    name = name.lower()
    return name in LABELS or name in SPLITS or name in _TEST_FOLDERS_2021 or bool(_ID_FOLDER.fullmatch(name))


def _place(clip: Clip, machine: str, folders: list[str]) -> Clip:
    """Add what the folders say. If they and the name disagree, take the value that excludes training."""
    labels, splits, section, domain = {clip.label}, {clip.split}, clip.section, clip.domain
    for name in folders:
        if name in LABELS:
            labels.add(LABELS[name])
        elif name in SPLITS:
            splits.add(name)
        elif name in _TEST_FOLDERS_2021:
            splits.add("test")
            domain = _TEST_FOLDERS_2021[name]
        elif _ID_FOLDER.fullmatch(name):
            section = section_name(name)
    return replace(
        clip,
        machine=legible(machine) or DEFAULT_MACHINE,
        machine_is_guess=section is None or not any(map(_is_structural, folders)),
        section=section,
        domain=domain,
        label=next((label for label in ("anomaly", "normal") if label in labels), None),
        split=next((split for split in ("supplemental", "test", "train") if split in splits), None),
    )


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Yield the files that are not hidden, in name order. Symbolic links are followed, except round a loop."""
    if folder.resolve() in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, above | {folder.resolve()})
        else:
            yield path


def _has_2021_folders(machine_folder: Path) -> bool:
    return any((machine_folder / name).is_dir() for name in _TEST_FOLDERS_2021)


def _attribute_table(machine_folder: Path) -> dict[str, dict[str, str]]:
    """Read the attributes by file name from DCASE's `attributes_NN.csv` files."""
    table = {}
    for path in sorted(machine_folder.glob(_TABLES)):
        for _, row in read_table(path, "file_name"):
            pairs = ((row[name], row.get(name[:-1] + "v")) for name in row if re.fullmatch(r"d\d+p", name))
            table[PureWindowsPath(row.get("file_name", "")).name] = {
                key: value for key, value in pairs if value and not key.lower().startswith("noattribute")
            }
    return table
