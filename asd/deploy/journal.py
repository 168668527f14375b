"""The monitor's SQLite file: every window, the alarms' state, the place in each recording, and the outbox."""

import hashlib
import json
import logging
import os
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, astuple, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from asd.audio import Source, cut
from asd.audio.silence import is_silent
from asd.data import Unit
from asd.deploy.alarms import AlarmState
from asd.deploy.messages import Message
from asd.deploy.trouble import Trouble
from asd.errors import AsdError
from asd.files import legible

log = logging.getLogger(__name__)

States = dict[Unit | None, AlarmState]
"""The alarms by section. `None` stands for files whose section is unknown."""

MOST_HELD = 10_000
"""The most messages that wait for one destination, and the most windows that wait for room on the disk."""

_APPLICATION_ID = int.from_bytes(b"asdm")
_OPENING = 10.0  # seconds, by which a recording is recognised
_COLUMNS = ("time", "source", "start", "end", "machine", "section", "score", "threshold", "status", "alarm", "error")
_QUOTED = ", ".join(f'"{name}"' for name in (*_COLUMNS, "changes"))
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS windows ({_QUOTED});
    CREATE TABLE IF NOT EXISTS states (unit PRIMARY KEY, state);
    CREATE TABLE IF NOT EXISTS places (id INTEGER PRIMARY KEY, path, inode, written, opening, digest, judged, counted);
    CREATE TABLE IF NOT EXISTS outbox (destination, id, body, audio, UNIQUE (destination, id, audio));
    CREATE INDEX IF NOT EXISTS by_path ON places (path);
    CREATE INDEX IF NOT EXISTS by_inode ON places (inode);
    CREATE INDEX IF NOT EXISTS by_time ON places (written);
"""
# An interrupt can come between a commit and the note that it was made, so each statement can be run twice.
_WINDOW = f"REPLACE INTO windows (rowid, {_QUOTED}) VALUES ({', '.join('?' * (len(_COLUMNS) + 2))})"
_STATE = "REPLACE INTO states VALUES (?, ?)"
_PLACE = "REPLACE INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_POST = "INSERT OR IGNORE INTO outbox VALUES (?, ?, ?, ?)"
_UNPOST = "DELETE FROM outbox WHERE destination = ? AND id = ? AND body = ? AND audio = ?"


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
    """Stores each window in one transaction with the state and the messages that it led to.

    A kill therefore loses and repeats nothing. What cannot be written, as on a full disk, is held in memory and joins
    the next transaction. The methods may be called from any thread.

    Args:
        path: The file, which is created if it is missing. Without one nothing outlasts the process, and windows are
            not kept.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path, self._name = path, path or "the temporary folder"
        self.trouble = Trouble(self._name, "The history is held in memory until it can be written.")
        self.dropped: Counter[str] = Counter()
        """The number of messages that were given up, by destination."""
        self._lock, self._is_closed = threading.RLock(), False
        self._unsaved: dict[tuple[str, object], tuple[Any, ...]] = {}  # by statement and row, in the order to run
        self._outbox: dict[str, list[Message]] = defaultdict(list)
        with self._guarded():
            self.database = sqlite3.connect(path or "", check_same_thread=False)  # the empty name is a temporary file
            query = self.database.execute
            is_ours = query("PRAGMA application_id").fetchone() == (_APPLICATION_ID,)
            if not is_ours and query("SELECT 1 FROM sqlite_master").fetchone():
                raise AsdError(f"{path}: it exists and is not a monitor's history, so it is left alone")
            self.database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")  # readers then never block it
            rows = [(json.loads(unit), json.loads(state)) for unit, state in query("SELECT * FROM states")]
            self._states: States = {unit and Unit(*unit): AlarmState(**state) for unit, state in rows}
            for kind, change, body, audio in query("SELECT * FROM outbox ORDER BY rowid"):
                self._outbox[kind].append(Message(kind, change, body, Path(os.fsdecode(audio)) if audio else None))
            self._window_ids, self._place_ids = (
                count(query(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table}").fetchone()[0])
                for table in ("windows", "places")
            )

    def states(self) -> States:
        """Read the alarms as the latest line left them.

        Returns:
            A copy of each state.
        """
        with self._lock:
            return deepcopy(self._states)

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
        known = self._places_like(new)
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

    def add(
        self, event: dict[str, Any], states: States, place: Place | None = None, messages: Sequence[Message] = ()
    ) -> None:
        """Store one line of the monitor.

        Args:
            event: The line.
            states: The alarms that it has changed.
            place: Its recording, which gets an `id` if it has none.
            messages: They join the outbox. If it is full, its oldest are given up.
        """
        values = [legible(value) if isinstance(value := event.get(name), str) else value for name in _COLUMNS]
        rows: dict[tuple[str, object], tuple[Any, ...]] = {(_POST, message): _row(message) for message in messages}
        rows |= {(_STATE, unit): (json.dumps(unit), json.dumps(asdict(state))) for unit, state in states.items()}
        with self._lock:
            if self.path and len(self._unsaved) < MOST_HELD:
                number = next(self._window_ids)
                rows[_WINDOW, number] = (number, *values, ", ".join(event["changes"]))
            if place:
                place.id = place.id or next(self._place_ids)
                rows[_PLACE, place.id] = astuple(place)
            self._unsaved |= rows
            self._save()
            self._states |= deepcopy(states)
            for message in messages:
                (waiting := self._outbox[message.destination]).append(message)
                if len(waiting) > MOST_HELD:
                    log.warning("The outbox is full, so the message %s is given up.", waiting[0].id)
                    self.remove(waiting[0], delivered=False)

    def waiting(self, destination: str) -> list[Message]:
        """Read the outbox.

        Args:
            destination: The kind of destination.

        Returns:
            The messages that it has not confirmed, oldest first.
        """
        with self._lock:
            return list(self._outbox[destination])

    def remove(self, message: Message, delivered: bool = True) -> None:
        """Take a message out of the outbox.

        Args:
            message: The message.
            delivered: Whether it has arrived. Otherwise it is counted as dropped.
        """
        with self._lock:
            if message in self._outbox[message.destination]:
                self._outbox[message.destination].remove(message)
                self.dropped[message.destination] += not delivered
                self._unsaved[_UNPOST, message] = _row(message)
                self._save()

    def close(self) -> None:
        """Try once more to write what is held in memory, and close the file."""
        with self._lock:
            self._save()
            self._is_closed = True
            self.database.close()

    def _save(self) -> None:
        if self._is_closed:
            return
        try:
            with self.database as database:
                for (statement, _), values in self._unsaved.items():
                    database.execute(statement, values)
        except sqlite3.Error as error:
            self.trouble.report(error)
        else:
            self._unsaved.clear()
            self.trouble.clear()

    def _places_like(self, new: Place) -> list[Place]:
        """Find the places that have the path, the inode or the time of a file, newest first."""
        query = "SELECT * FROM places WHERE path = ? OR inode = ? OR written = ?"
        with self._lock, self._guarded():
            rows = self.database.execute(query, (new.path, new.inode, new.written)).fetchall()
            rows += [row for (statement, _), row in self._unsaved.items() if statement == _PLACE]
        latest = {row[0]: row for row in rows}
        places = (Place(*latest[number]) for number in sorted(latest, reverse=True))
        return [old for old in places if old.path == new.path or old.inode == new.inode or old.written == new.written]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise AsdError(f"{self._name}: cannot keep the history there: {error}") from None


def _row(message: Message) -> tuple[str, str, str, bytes]:
    return message.destination, message.id, message.body, os.fsencode(message.audio or "")
