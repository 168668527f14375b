"""The changes that were made to a detector's folder, and the earlier states that `update --undo` brings back."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

log = logging.getLogger(__name__)

UNDO_STEPS = 10
Index = dict[str, Any]
"""The content of `detector.json`."""


@dataclass(frozen=True)
class Change:
    """One entry of the history."""

    time: str
    change: str
    before: str | None
    """The file with the earlier `detector.json`, or None once it is too old to be brought back."""
    files: list[str]
    """The files that the earlier state needs."""


def history_of(index: Index) -> list[Change]:
    """Read the history.

    Args:
        index: A detector's index.

    Returns:
        Its changes, oldest first.
    """
    return [Change(**entry) for entry in index.get("history", [])]


def needs_entry(earlier: Index, units: list[Index], change: str | None) -> str | None:
    """Decide whether replacing a detector is recorded, and warn if that drops clips that `update` added.

    Args:
        earlier: The index that is being replaced.
        units: The new detector's sections, as they will be stored.
        change: What an update did, or None if a whole new detector is saved.

    Returns:
        The entry's text, or None if the earlier detector can be made again from its training data alone.
    """
    if change or not earlier.get("history"):
        return change
    known = {digest for unit in units for record in unit["recordings"] for digest in record["digests"]}
    kept = {(unit["machine"], unit["section"]) for unit in units}
    if gone := [f"{u['machine']}/{u['section']}" for u in earlier["units"] if (u["machine"], u["section"]) not in kept]:
        log.warning(
            "The earlier detector also held %s. Add that again with `asd update --add`, or bring the earlier detector "
            "back with `asd update --undo`.",
            ", ".join(gone),
        )
    staying = [unit for unit in earlier["units"] if (unit["machine"], unit["section"]) in kept]
    taught = [record for unit in staying for record in unit["recordings"] if record.get("taught_from")]
    if lost := [record["name"] for record in taught if not known.intersection(record["digests"])]:
        log.warning(
            "%d clips that `update` taught the earlier detector are not in this one: %s. Teach them again, or bring "
            "the earlier detector back with `asd update --undo`.",
            *(len(lost), ", ".join(lost[:10]) + ", ..." * (len(lost) > 10)),
        )
    return "replaced by a new detector"


def extended(earlier: Index, change: str, before: str) -> list[Change]:
    """Add an entry.

    Args:
        earlier: The index that is being replaced.
        change: The entry's text.
        before: The file in which that index is kept.

    Returns:
        The history, of which only the last `UNDO_STEPS` entries keep their files.
    """
    time = datetime.now().astimezone().isoformat(timespec="seconds")
    entries = [*history_of(earlier), Change(time, change, before, sorted(set(files_of(earlier))))]
    return [Change(old.time, old.change, None, []) for old in entries[:-UNDO_STEPS]] + entries[-UNDO_STEPS:]


def files_of(index: Index) -> Iterator[str]:
    """List the tensor files of a detector.

    Args:
        index: Its index.

    Yields:
        Their names.
    """
    for unit in index["units"]:
        yield from (unit["state"], unit["evidence"])
        yield from (own[key] for own in unit["networks"].values() for key in ("weights", "encoder") if key in own)
