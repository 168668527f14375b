"""What the monitor tells a receiver: one message for each change, and one for an alarm's audio."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asd.data import Unit
from asd.deploy.alarms import CLEARED, FEED, RAISED, AlarmState
from asd.files import legible

_OF_WINDOW = ("time", "status", "score", "threshold", "source", "start", "end", "error")


@dataclass(frozen=True)
class Message:
    """An entry of the outbox."""

    destination: str
    """The kind of destination that it waits for, such as `mqtt`."""
    id: str
    """The id of its change. An alarm's audio has the id of the alarm."""
    body: str = ""
    """The change as JSON."""
    audio: Path | None = None
    """The file that is sent in place of a body."""


@dataclass(frozen=True)
class Mailing:
    """Who is told of the monitor's changes.

    Args:
        name: What the messages call this monitor.
        destinations: The kinds of destination.
        with_audio: Send each alarm's audio after the alarm.
    """

    name: str = ""
    destinations: tuple[str, ...] = ()
    with_audio: bool = False

    def messages(self, notice: dict[str, Any], audio: Path | None) -> list[Message]:
        """Address one change.

        Args:
            notice: What `describe` gave.
            audio: The file that holds its audio, if there is one.

        Returns:
            The messages for every destination.
        """
        body = json.dumps(notice | {"monitor": self.name} | ({"audio": audio.name} if audio else {}))
        changes = [Message(kind, notice["id"], body) for kind in self.destinations]
        sounds = [Message(kind, notice["id"], audio=audio) for kind in self.destinations if audio and self.with_audio]
        return changes + sounds


def describe(change: str, unit: Unit | None, state: AlarmState, event: dict[str, Any]) -> dict[str, Any]:
    """Give a change its id, and say what a receiver needs to know of it.

    Args:
        change: Such as `alarm raised`.
        unit: The section whose state has changed, `FEED`, or None for files whose section is unknown.
        state: That state. It keeps the id of an alarm from when it is raised until it is cleared.
        event: The monitor's line that brought the change.

    Returns:
        JSON values.
    """
    is_section = unit not in (None, FEED)
    subject = unit if is_section else "input" if unit else "unreadable files"
    notice: dict[str, Any] = {"id": uuid.uuid4().hex, "change": change, "text": f"{subject}: {change}"}
    notice |= unit._asdict() if unit and is_section else {"machine": None, "section": None}
    if change in RAISED:
        state.alarm_id = notice["id"]
        notice["text"] += f" ({event['status']})"
    elif change in CLEARED:
        notice["clears"], state.alarm_id = state.alarm_id, None
    notice |= {name: event[name] for name in _OF_WINDOW if name in event}
    return {name: legible(value) if isinstance(value, str) else value for name, value in notice.items()}
