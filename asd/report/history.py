"""Reading the file of `asd monitor --history`, without writing to it or holding up a monitor that does."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asd.data import Unit
from asd.errors import AsdError
from asd.report.timeline import NO_DATA, NORMAL, STOPPED, URGENCY, Episode, Timeline, episodes_of, is_repeat

_MOST_GROWING = 100  # files of one section that are followed at once
_ROW = np.dtype([("stretch", int), ("id", int), ("time", float), ("excess", float), ("status", int), ("alarm", bool)])
_STATUS = "CASE status " + " ".join(f"WHEN '{name}' THEN {index}" for index, name in enumerate(URGENCY)) + " END"
_UNITS = "SELECT DISTINCT machine, section FROM windows WHERE typeof(machine) = 'text' AND typeof(section) = 'text'"
_ROWS = f"""
    SELECT rowid, round((julianday(time) - 2440587.5) * 86400, 3) AS seconds, score - threshold, {_STATUS} AS code,
        coalesce(alarm, 0), machine IS NULL, source, CAST(start AS REAL), CAST("end" AS REAL)
    FROM windows
    WHERE (machine = ? AND section = ? OR machine IS NULL AND status IN ('no data', 'error'))
        AND seconds > 0 AND code IS NOT NULL
    ORDER BY rowid
"""


@dataclass(frozen=True)
class History:
    """What a monitor saw of one machine and section."""

    timeline: Timeline
    episodes: list[Episode]
    """The most urgent ones."""
    episode_count: int


def read_history(path: Path, top: int) -> dict[Unit, History]:
    """Read a history as it is at one moment.

    Args:
        path: The SQLite file.
        top: How many episodes of each section are kept.

    Returns:
        The history of each machine and section. There is at least one.
    """
    if not path.is_file():
        raise AsdError(f"{path}: no such file")
    # Without a log no monitor has the file open. SQLite would create one, which a monitor's user may not own.
    path_with_log = path.resolve().with_name(f"{path.resolve().name}-wal")
    address = f"{path.resolve().as_uri()}?{'mode=ro' if path_with_log.exists() else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
            database.execute("BEGIN")
            units = [Unit(*row) for row in database.execute(_UNITS)]
            found = {unit: own for unit in units if (own := _history(database, unit, top))}
    except (sqlite3.Error, ValueError) as error:
        raise AsdError(f"{path}: not a history that `asd monitor --history` wrote, or damaged: {error}") from None
    if not found:
        raise AsdError(f"{path}: the history holds no scored window yet")
    return found


def _history(database: sqlite3.Connection, unit: Unit, top: int) -> History | None:
    rows = _joined(np.fromiter(_numbered(database.execute(_ROWS, unit)), _ROW))
    rows = rows[np.argsort(rows["time"], kind="stable")]
    rows = rows[np.cumsum(rows["status"] != NO_DATA) > 0]  # missing data concerns a machine once it has been heard
    if not len(rows):
        return None
    timeline = Timeline(rows["time"], rows["excess"], rows["status"], rows["alarm"])
    episodes = episodes_of(timeline)
    placed = [own._replace(place=_place(database, int(rows["id"][own.worst]))) for own in episodes[:top]]
    return History(timeline, placed, len(episodes))


def _numbered(lines: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Give each line the id of the first line on its stretch of audio, which the alarm counts as one window."""
    places: dict[str, tuple[int, float, float, float]] = {}  # stretch, seconds counted and judged, time of that end
    was_on = False
    for row, time, excess, status, alarm, is_shared, source, start, end in lines:
        stretch = row
        if is_shared:  # the line is about the input, and does not end the section's own alarm
            yield stretch, row, time, excess, status, alarm or was_on
            continue
        was_on = alarm
        if start is not None and end is not None:
            place, counted = places.pop(source, None), end
            if not place and start and places:  # the file has been renamed
                place = next(reversed(places.values()))
            if place:
                earlier, before, judged, until = place
                goes_on = end > judged and (start > 0 or time < until - judged / 2)  # or else the name is used again
                if goes_on and is_repeat(start, end, before):
                    stretch, counted = earlier, before
            places[source] = stretch, counted, end, time + end - start
            if len(places) > _MOST_GROWING:
                del places[next(iter(places))]
        yield stretch, row, time, excess, status, alarm


def _joined(rows: np.ndarray) -> np.ndarray:
    """Keep one row for each stretch: the worst that counts towards the alarm, or else the latest."""
    rows = rows[np.argsort(rows["stretch"], kind="stable")]
    _, first, sizes = np.unique(rows["stretch"], return_index=True, return_counts=True)
    counts = ~np.isin(rows["status"], [NORMAL, STOPPED])
    height, urgency = np.where(counts, np.nan_to_num(rows["excess"]), 0), np.where(counts, rows["status"], NORMAL)
    joined = rows[np.lexsort((-rows["id"], -height, urgency, rows["stretch"]))[first]]
    joined["time"], joined["alarm"] = rows["time"][first], rows["alarm"][first + sizes - 1]
    return joined


def _place(database: sqlite3.Connection, row: int) -> str:
    source, start = database.execute("SELECT source, start FROM windows WHERE rowid = ?", [row]).fetchone()
    name = "the stream" if source == "-" else str(source or "")
    return f"{name} at {start:.10g} s" if isinstance(start, int | float) else name
