"""Deciding from the statuses of consecutive windows when an alarm is raised and cleared."""

from dataclasses import dataclass, field

from asd.data import Unit
from asd.errors import AsdError

FEED = Unit("", "")
"""It stands for the input as a whole. Its alarm is the one for missing data."""
RAISED, CLEARED = ("alarm raised", "data lost"), ("alarm cleared", "data back")


@dataclass
class AlarmState:
    """What the monitor remembers of one machine and section."""

    recent: list[bool] = field(default_factory=list)
    """For each of the latest windows, whether it counts towards an alarm."""
    alarm: bool = False
    stopped: bool = False
    alarm_id: str | None = None
    """The id of the change that raised the present alarm."""


@dataclass(frozen=True)
class AlarmRule:
    """An alarm is raised when enough recent windows are not normal, and cleared when all of them are normal again.

    Args:
        needed: How many windows that are not normal raise it.
        among: How many of the latest windows are counted.
        on_stop: Count a stopped machine too. Otherwise its windows neither raise nor clear an alarm.
    """

    needed: int = 3
    among: int = 5
    on_stop: bool = False

    def __post_init__(self) -> None:
        if self.needed > self.among:
            raise AsdError(f"an alarm cannot need {self.needed} windows of the last {self.among}")

    def count(self, state: AlarmState, status: str, repeats: bool = False) -> list[str]:
        """Take in one window.

        Args:
            state: It is changed in place.
            status: The window's status.
            repeats: Whether the window shares its audio with the previous one, so that the two count as one.

        Returns:
            What has changed: `machine stopped`, `machine running`, `alarm raised` or `alarm cleared`.
        """
        changes = []
        if status not in ("error", "dead microphone") and state.stopped != (status == "stopped"):
            state.stopped = not state.stopped
            changes.append("machine stopped" if state.stopped else "machine running")
        if status != "stopped" or self.on_stop:
            earlier = bool(repeats and state.recent and state.recent.pop())
            state.recent = [*state.recent, earlier or status != "normal"][-self.among :]
        if state.alarm != (sum(state.recent) >= (1 if state.alarm else self.needed)):
            state.alarm = not state.alarm
            changes.append("alarm raised" if state.alarm else "alarm cleared")
        return changes
