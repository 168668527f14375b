"""One machine's verdicts over time, and the state and the episodes that they show."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from asd.report.runs import runs

URGENCY = ("anomalous", "dead microphone", "no data", "error", "stopped", "interference", "normal")
"""The statuses, the most urgent first. A lasting fault thus ranks above any interference, however loud."""
ANOMALOUS, DEAD, NO_DATA, ERROR, STOPPED, INTERFERENCE, NORMAL = range(len(URGENCY))

_NEW_SHARE = 0.9  # a window counts as one of its own if at least this share of it has not been counted
_RECENT, _LASTING = 5, 3  # recordings or windows
_EPISODES = ("Lasting fault", "Dead microphone", "No data", "Errors", "Brief anomaly", "Stop", "Passing interference")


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

    @property
    def heard(self) -> np.ndarray:
        """Where there is a verdict on audio."""
        return _is_heard(self.statuses)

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


def is_repeat(start: float, end: float, counted: float) -> bool:
    """Tell whether a monitored window shares so much audio with earlier ones that it counts as one with them.

    Args:
        start: The second of its recording at which it starts.
        end: The second at which it ends.
        counted: The end of the last window that counted as one of its own.

    Returns:
        Whether it does.
    """
    return end - counted < _NEW_SHARE * (end - start)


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


def counts_of(statuses: np.ndarray, what: str) -> str:
    """Itemise all that is not normal.

    Args:
        statuses: Indices into `URGENCY`.
        what: What has them, in the plural.

    Returns:
        A phrase such as `8 of 19 recordings anomalous, 2 stopped, 1 with a dead microphone`.
    """
    counts, gaps = np.bincount(statuses, minlength=len(URGENCY)), len(runs(statuses == NO_DATA))
    others = {
        "stopped": counts[STOPPED],
        "with a dead microphone": counts[DEAD],
        "with interference": counts[INTERFERENCE],
        "error" if counts[ERROR] == 1 else "errors": counts[ERROR],
        "gap in the data" if gaps == 1 else "gaps in the data": gaps,
    }
    first = f"{counts[ANOMALOUS]} of {_is_heard(statuses).sum()} {what} anomalous"
    return ", ".join([first, *(f"{count} {words}" for words, count in others.items() if count)])


def episodes_of(timeline: Timeline) -> list[Episode]:
    """Join the windows that are not normal. An alarm bridges normal windows, but joins no two stops or gaps.

    Args:
        timeline: A monitor's windows.

    Returns:
        The episodes, in the order of their `rank`.
    """
    statuses, found = timeline.statuses, []

    def add(kind: str, span: slice, status: int, *also: int) -> None:
        rows = span.start + np.flatnonzero(np.isin(statuses[span], [status, *also]))
        own = rows[statuses[rows] == status]
        worst = own[np.nan_to_num(timeline.excess[own], nan=-np.inf).argmax()]
        found.append(Episode(kind, slice(int(rows[0]), int(rows[-1]) + 1), len(own), int(worst)))

    odd = ~np.isin(statuses, [NORMAL, STOPPED])
    for span in runs(odd if timeline.alarms is None else odd | timeline.alarms):
        counts = np.bincount(statuses[span], minlength=len(URGENCY))
        if counts[ANOMALOUS]:
            add("Lasting fault" if counts[ANOMALOUS] >= _LASTING else "Brief anomaly", span, ANOMALOUS, INTERFERENCE)
        elif counts[INTERFERENCE]:
            add("Passing interference", span, INTERFERENCE)
        for kind, status in ("Dead microphone", DEAD), ("Errors", ERROR):
            if counts[status]:
                add(kind, span, status)
    for kind, status in ("No data", NO_DATA), ("Stop", STOPPED):
        for span in runs(statuses == status):
            add(kind, span, status)
    return sorted(found, key=lambda episode: episode.rank)


def _is_heard(statuses: np.ndarray) -> np.ndarray:
    return ~np.isin(statuses, [NO_DATA, ERROR])
