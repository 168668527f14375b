"""Where a detector's training files were, so that an explanation can play a healthy one.

The list lies beside `detector.json`, which therefore does not depend on where the recordings are kept. No score needs
it, so a list that is missing or damaged counts as empty.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from asd.files import write_json

SOURCES = "sources.json"


def read_sources(folder: Path) -> dict[str, str]:
    """Read a detector's list.

    Args:
        folder: The detector.

    Returns:
        The path of each training recording, by the hash of its samples.
    """
    path = folder / SOURCES
    try:
        stored = json.loads(path.read_bytes()) if path.is_file() and not path.is_symlink() else {}
        return {digest: place for digest, place in stored.items() if isinstance(place, str)}
    except (OSError, ValueError, AttributeError):
        return {}


def write_sources(folder: Path, sources: Iterable[Mapping[str, str]]) -> None:
    """Add to a detector's list. Earlier entries stay, since `asd update --undo` may bring their detector back.

    Args:
        folder: The detector.
        sources: Each section's paths, by the hash of their samples.
    """
    earlier = read_sources(folder)
    joined = earlier | {digest: place for own in sources for digest, place in own.items()}
    if joined != earlier and not (folder / SOURCES).is_symlink():
        write_json(folder / SOURCES, joined)
