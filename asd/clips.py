"""Listing and selecting the clips in the folders, manifests and files that the user names."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asd.data.clip import Clip
from asd.data.folders import read_folder
from asd.data.manifest import read_manifest
from asd.errors import AsdError, unknown
from asd.files import StrPath

log = logging.getLogger(__name__)

Data = StrPath | Sequence[StrPath]
"""One or more folders, manifests or audio files."""

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")


def read_clips(data: Data, machine: str | None = None) -> list[Clip]:
    """List clips without reading their audio. A missing audio file is listed, and fails when it is read.

    Args:
        data: Folders, manifests or audio files.
        machine: Keep only this machine's clips; see `of_machine`.

    Returns:
        The clips.
    """
    return of_machine([clip for path in paths(data) for clip in _read(path)], machine)


def read_training_clips(data: Data, machine: str | None = None) -> list[Clip]:
    """List the clips to train on. Several folders without a label or a split are refused.

    Args:
        data: Folders, manifests or audio files.
        machine: Keep only this machine's clips; see `of_machine`.

    Returns:
        The clips that are neither anomalous nor in another split than `train`. There is at least one.
    """
    clips = []
    for path in paths(data):
        if not path.exists():
            raise AsdError(f"{path}: no such file or folder")
        found = _read(path)
        if path.is_dir():
            _refuse_unexplained_folders(path, found)
        clips += found
    excluded = {clip.path.resolve() for clip in clips if not clip.trainable}
    clips = [clip for clip in of_machine(clips, machine) if clip.trainable and clip.path.resolve() not in excluded]
    if not clips:
        names = ", ".join(map(str, paths(data)))
        raise AsdError(f"{names}: no training clips; every clip is labelled anomalous or belongs to the test split")
    return clips


def labelled_test_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Pick the clips that a detector can be measured on.

    Args:
        clips: Any clips.

    Returns:
        Those that have a label and are not of the training split. There is at least one.
    """
    chosen = [clip for clip in clips if clip.testable]
    if not chosen:
        raise AsdError("no labelled test clips: evaluation needs normal/ and abnormal/, DCASE names or a label column")
    return chosen


def of_machine(clips: list[Clip], machine: str | None) -> list[Clip]:
    """Select one machine's clips.

    Args:
        clips: Any clips.
        machine: The machine's name, or None to keep all clips.

    Returns:
        Its clips. If no clip has that machine, they are the clips whose layout names none, under this name.
    """
    if machine is None:
        return clips
    chosen = [clip for clip in clips if clip.machine == machine]
    chosen = chosen or [replace(clip, machine=machine) for clip in clips if clip.machine_is_guess]
    if not chosen:
        raise unknown("machine", machine, (clip.machine for clip in clips))
    return chosen


def paths(data: Data) -> list[Path]:
    """Turn one path or several into a list.

    Args:
        data: Folders, manifests or audio files.

    Returns:
        Their paths.
    """
    return [Path(data)] if isinstance(data, str | os.PathLike) else [Path(path) for path in data]


def _read(path: Path) -> list[Clip]:
    is_manifest = path.suffix.lower() in _MANIFEST_SUFFIXES and not path.is_dir()
    if not path.exists() and (is_manifest or not path.suffix):
        raise AsdError(f"{path}: no such file or folder")
    others: list[Path] = []
    clips = read_manifest(path) if is_manifest else read_folder(path, others)
    if others:
        count = "1 file is" if len(others) == 1 else f"{len(others)} files are"
        log.info(
            "%s: %s not audio by name and passed over, such as %s.", path, count, others[0].name, extra={"once": True}
        )
    if not clips:
        raise AsdError(f"{path}: no recordings found")
    return clips


def _refuse_unexplained_folders(root: Path, clips: list[Clip]) -> None:
    """Folders such as `good/` and `bad/` may hold normal and anomalous clips, so they are not pooled."""
    trainable = [clip for clip in clips if clip.trainable]
    unexplained = {clip.path.parent for clip in trainable if clip.label is None and clip.split is None}
    folders = sorted(str(folder.relative_to(root)) for folder in {clip.path.parent for clip in trainable})
    if unexplained and len(folders) > 1:
        listed = ", ".join(folders[:6]) + (", ..." if len(folders) > 6 else "")
        raise AsdError(
            f"{root}: cannot tell which of these folders hold normal sound: {listed}. Move healthy recordings under "
            "normal/ and faulty ones under abnormal/, or name each healthy folder and give --machine NAME"
        )
