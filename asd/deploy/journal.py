"""The monitor's SQLite file: every window, the state of the alarms, and how far each recording has been judged."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any

from asd.audio import Source, cut
from asd.audio.silence import is_silent
from asd.data import Unit
from asd.deploy.alarms import AlarmState
from asd.errors import AsdError
from asd.files import legible

_APPLICATION_ID = int.from_bytes(b"asdm")
_OPENING = 10.0  # seconds, by which a recording is recognised
_COLUMNS = ("time", "source", "start", "end", "machine", "section", "score", "threshold", "status", "alarm", "error")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS windows ({", ".join(f'"{name}"' for name in _COLUMNS)}, changes);
    CREATE TABLE IF NOT EXISTS states (unit PRIMARY KEY, state);
    CREATE TABLE IF NOT EXISTS places (id INTEGER PRIMARY KEY, path, inode, written, opening, digest, judged, counted);
    CREATE INDEX IF NOT EXISTS by_path ON places (path);
    CREATE INDEX IF NOT EXISTS by_inode ON places (inode);
    CREATE INDEX IF NOT EXISTS by_time ON places (written);
"""


@dataclass
class Place:
    """A recording, and how far the monitor has come in it."""

    id: int | None
    path: bytes
    inode: str
    written: int
    """The file's modification time, in nanoseconds."""
    opening: int = 0
    """The number of samples at the start that `digest` covers. It is 0 for a file that cannot be read."""
    digest: str = ""
    judged: float = 0.0
    """The second at which the last window ended."""
    counted: float = 0.0
    """The same for the last window that counted as one of its own."""


class Journal:
    """Stores each window in one transaction with the state that it led to, so that a kill loses and repeats nothing.

    Args:
        path: The file, which is created if it is missing. Without one nothing outlasts the process, and windows are
            not kept.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        with self._guarded():
            self.database = sqlite3.connect(path or "")  # the empty name is a temporary file
            is_ours = self.database.execute("PRAGMA application_id").fetchone() == (_APPLICATION_ID,)
            if not is_ours and self.database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise AsdError(f"{path}: it exists and is not a monitor's history, so it is left alone")
            self.database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")  # readers then never block it

    def states(self) -> dict[Unit | None, AlarmState]:
        """Read the alarms as they were left.

        Returns:
            The state of each section. `None` stands for files whose section is unknown.
        """
        rows = [(json.loads(unit), json.loads(state)) for unit, state in self.database.execute("SELECT * FROM states")]
        return {unit and Unit(*unit): AlarmState(**state) for unit, state in rows}

    def place_of(self, path: Path, source: Source | None, channel: int = 0) -> Place:
        """Recognise a file that was judged before, also if it has since been renamed or has grown.

        Args:
            path: The file.
            source: Its audio, or None if it cannot be read.
            channel: The channel by which it is recognised.

        Returns:
            Its place. The `id` is None if the recording is new.
        """
        status = path.stat()
        new = Place(None, os.fsencode(path.absolute()), str(status.st_ino), status.st_mtime_ns)
        query = "SELECT * FROM places WHERE path = ? OR inode = ? OR written = ? ORDER BY id DESC"
        known = [Place(*row) for row in self.database.execute(query, (new.path, new.inode, new.written))]
        if source is None:
            same = (old for old in known if (old.inode, old.written, old.opening) == (new.inode, new.written, 0))
            return next(same, new)
        (samples,) = cut(source.blocks(channel), [(0, round(_OPENING * source.rate))])

        def digest(length: int) -> str:
            return hashlib.sha256(samples[:length].data).hexdigest()[:32]

        new = replace(new, opening=len(samples), digest=digest(len(samples)))
        for old in known:  # a dead microphone's files all sound alike, so there the file must be the same too
            is_alike = not is_silent(samples) or (old.inode, old.written) == (new.inode, new.written)
            if old.opening and is_alike and old.digest == digest(old.opening):
                return replace(new, id=old.id, judged=old.judged, counted=old.counted)
        return new

    def add(self, event: dict[str, Any], states: dict[Unit | None, AlarmState], place: Place | None = None) -> None:
        """Store one line of the monitor.

        Args:
            event: The line.
            states: The alarms that it has changed.
            place: Its recording, which gets an `id` if it has none.
        """
        values = [legible(value) if isinstance(value := event.get(name), str) else value for name in _COLUMNS]
        with self._guarded(), self.database as database:
            if self.path:
                marks = ", ".join("?" * (len(values) + 1))
                database.execute(f"INSERT INTO windows VALUES ({marks})", [*values, ", ".join(event["changes"])])
            rows = [(json.dumps(unit), json.dumps(asdict(state))) for unit, state in states.items()]
            database.executemany("REPLACE INTO states VALUES (?, ?)", rows)
            if place:
                place.id = database.execute(
                    "REPLACE INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(place)
                ).lastrowid

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise AsdError(f"{self.path or 'the temporary folder'}: cannot keep the history there: {error}") from None
