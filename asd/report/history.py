"""Reading the file of `asd monitor --history`, without writing to it or holding up a monitor that does."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asd.data import Unit
from asd.errors import AsdError
from asd.report.timeline import NO_DATA, URGENCY, Episode, Timeline, episodes_of

_ROW = np.dtype([("id", int), ("time", float), ("excess", float), ("status", int), ("alarm", bool)])
_STATUS = "CASE status " + " ".join(f"WHEN '{name}' THEN {index}" for index, name in enumerate(URGENCY)) + " END"
_UNITS = "SELECT DISTINCT machine, section FROM windows WHERE typeof(machine) = 'text' AND typeof(section) = 'text'"
_ROWS = f"""
    SELECT rowid, round((julianday(time) - 2440587.5) * 86400, 3) AS seconds, score - threshold, {_STATUS} AS code,
        coalesce(alarm, 0)
    FROM windows
    WHERE (machine = ? AND section = ? OR status = 'no data') AND seconds > 0 AND code IS NOT NULL
    ORDER BY seconds, rowid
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
    rows = np.fromiter(database.execute(_ROWS, unit), _ROW)
    rows = rows[np.cumsum(rows["status"] != NO_DATA) > 0]  # missing data concerns a machine once it has been heard
    if not len(rows):
        return None
    timeline = Timeline(rows["time"], rows["excess"], rows["status"], rows["alarm"])
    episodes = episodes_of(timeline)
    placed = [own._replace(place=_place(database, int(rows["id"][own.worst]))) for own in episodes[:top]]
    return History(timeline, placed, len(episodes))


def _place(database: sqlite3.Connection, row: int) -> str:
    source, start = database.execute("SELECT source, start FROM windows WHERE rowid = ?", [row]).fetchone()
    if source in (None, "-"):  # a stream
        return ""
    return f"{source} at {start:g} s" if isinstance(start, int | float) else str(source)
