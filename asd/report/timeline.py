"""One machine's verdicts over time, and the state and the episodes that they show."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from asd.report.runs import runs

URGENCY = ("anomalous", "dead microphone", "no data", "error", "stopped", "interference", "normal")
"""The statuses, the most urgent first. A lasting fault thus ranks above any interference, however loud."""
ANOMALOUS, DEAD, NO_DATA, ERROR, STOPPED, INTERFERENCE, NORMAL = range(len(URGENCY))

_RECENT, _LASTING = 5, 3  # recordings or windows
_EPISODES = ("Lasting fault", "Dead microphone", "No data", "Errors", "Brief anomaly", "Passing interference")


@dataclass(frozen=True)
class Timeline:
    """One value for each recording or monitored window, in the order of time."""

    times: np.ndarray
    """Seconds since 1970."""
    excess: np.ndarray
    """The score less the threshold, or NaN where there is no score."""
    statuses: np.ndarray
    """Indices into `URGENCY`."""
    alarms: np.ndarray | None = None
    """Whether the monitor's alarm was on. Recordings have none."""

    @property
    def running(self) -> np.ndarray:
        """Where the score is that of the running machine. Interference has the threshold for a score."""
        return np.isin(self.statuses, [ANOMALOUS, NORMAL]) & np.isfinite(self.excess)

    def when(self, time: float) -> str:
        """Write a time as people say it.

        Args:
            time: Seconds since 1970.

        Returns:
            The local date, such as `3 March`. The year is added to a timeline of several years, and the time of day
                to one of less than a week.
        """
        moment, first, last = (datetime.fromtimestamp(own) for own in (time, self.times[0], self.times[-1]))
        text = f"{moment.day} {moment:%B}" + f" {moment.year}" * (first.year != last.year)
        return text + f", {moment:%H:%M}" * ((last - first).days < 7)


class State(NamedTuple):
    """How a machine is at the end of its timeline."""

    urgency: int
    """An index into `URGENCY`."""
    words: str


class Episode(NamedTuple):
    """A stretch of monitored windows that were not normal."""

    kind: str
    rows: slice
    windows: int
    """How many of them have the status that gave the `kind`."""
    worst: int
    """The row of the one with the highest score."""
    place: str = ""
    """That window's file, and its start in it."""

    @property
    def rank(self) -> tuple[int, int]:
        """Sorts lasting faults first and interference last, and the longer before the shorter."""
        return _EPISODES.index(self.kind), -self.windows


def state_of(timeline: Timeline) -> State:
    """Judge a machine by its latest verdicts. One flagged recording among normal ones may be a false alarm.

    Args:
        timeline: At least one verdict.

    Returns:
        The state, and since when it holds.
    """
    statuses, latest = timeline.statuses, int(timeline.statuses[-1])
    flagged = statuses == ANOMALOUS

    def since(row: int) -> str:
        return f"since {timeline.when(timeline.times[row])}"

    if latest in (DEAD, NO_DATA, STOPPED):
        return State(latest, f"{URGENCY[latest].capitalize()} {since(runs(statuses == latest)[-1].start)}")
    if timeline.alarms is not None and timeline.alarms[-1]:
        first = runs(timeline.alarms)[-1].start
        causes = statuses[max(first - _LASTING + 1, 0) :]
        cause = int(np.bincount(causes[causes != NORMAL], minlength=1).argmax())
        reason = {ERROR: " for errors", INTERFERENCE: " for repeated interference"}.get(cause, "")
        return State(cause, f"Alarm{reason} {since(first)}")
    if timeline.alarms is None and flagged[-_RECENT:].mean() > 0.5:
        return State(
            ANOMALOUS, f"Sounds wrong {since(len(flagged) - 1 - int(np.cumsum(flagged[::-1] - 0.5).argmax()))}"
        )
    if latest in (ANOMALOUS, ERROR):
        return State(INTERFERENCE, f"Normal until the latest, which {'is flagged' if flagged[-1] else 'is an error'}")
    return State(NORMAL, "Normal")


def state_without_times(statuses: np.ndarray) -> State:
    """Judge a machine by recordings whose order is unknown.

    Args:
        statuses: Their indices into `URGENCY`.

    Returns:
        What most of them show.
    """
    for status, words in (ANOMALOUS, "Sounds wrong"), (DEAD, "Dead microphone"), (STOPPED, "Stopped"):
        if np.mean(statuses == status) > 0.5:
            return State(status, f"{words} in most recordings")
    if (statuses < INTERFERENCE).any():
        return State(INTERFERENCE, "Some recordings are flagged")
    return State(NORMAL, "Normal")


def episodes_of(timeline: Timeline) -> list[Episode]:
    """Join the windows that are not normal. An alarm bridges normal windows, and a stop is no episode.

    Args:
        timeline: A monitor's windows.

    Returns:
        The episodes, in the order of their `rank`.
    """
    odd, found = ~np.isin(timeline.statuses, [NORMAL, STOPPED]), []
    for rows in runs(odd if timeline.alarms is None else odd | timeline.alarms):
        if not len(own := rows.start + np.flatnonzero(odd[rows])):
            continue
        counts = np.bincount(timeline.statuses[own], minlength=len(URGENCY))
        brief = counts[ANOMALOUS] * (counts[ANOMALOUS] < _LASTING)
        present = counts[ANOMALOUS] - brief, counts[DEAD], counts[NO_DATA], counts[ERROR], brief, counts[INTERFERENCE]
        kind, count = next((kind, count) for kind, count in zip(_EPISODES, present, strict=True) if count)
        worst = own[np.nan_to_num(timeline.excess[own], nan=-np.inf).argmax()]
        found.append(Episode(kind, slice(int(own[0]), int(own[-1]) + 1), int(count), int(worst)))
    return sorted(found, key=lambda episode: episode.rank)
