"""The top of a report: each machine's state and trend, and the episodes of a monitor's history."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from asd.data import Unit
from asd.report import pictures
from asd.report.history import History
from asd.report.pages import data_url
from asd.report.timeline import (
    NO_DATA,
    NORMAL,
    STOPPED,
    State,
    Timeline,
    counts_of,
    state_of,
    state_without_times,
)
from asd.report.trends import Trend, trend_of


@dataclass
class Summary:
    """One machine and section in a report."""

    unit: Unit
    state: State
    trend: Trend
    latest: str
    """When it was last heard, or nothing if that is unknown."""
    counts: str
    images: dict[str, str] = field(default_factory=dict)

    @property
    def rank(self) -> tuple[int, bool, Unit]:
        """Sorts the most urgent first."""
        return self.state.urgency, not self.trend.is_worse, self.unit

    @property
    def style(self) -> str:
        """The state's class in the page."""
        return "normal" if self.state.urgency == NORMAL else "anomalous" if self.state.urgency < STOPPED else ""


def summarise(unit: Unit, timeline: Timeline, has_times: bool = True, drawn: bool = True) -> Summary:
    """Sum up one machine and section.

    Args:
        unit: Its name.
        timeline: Its verdicts.
        has_times: Whether the timeline's times are those of recording.
        drawn: Add the plot of the scores over time, if there are times.

    Returns:
        The summary.
    """
    counts = counts_of(timeline.statuses, "recordings" if timeline.alarms is None else "windows")
    if has_times:
        latest = _moment(timeline.times[timeline.heard][-1]) if timeline.heard.any() else ""
        summary = Summary(unit, state_of(timeline), trend_of(timeline), latest, counts)
    else:
        summary = Summary(unit, state_without_times(timeline.statuses), Trend("no times of recording"), "", counts)
    if drawn and has_times:
        figure = pictures.trend(timeline, summary.trend)
        summary.images["Trend"] = data_url("image/png", pictures.png(figure))
    return summary


def episode_rows(histories: Mapping[Unit, History], top: int) -> list[dict[str, object]]:
    """List the episodes of all machines, lasting faults first.

    Args:
        histories: What `read_history` gave.
        top: The most rows.

    Returns:
        The cells of each row, by their column.
    """
    found = [(episode, unit, own.timeline) for unit, own in histories.items() for episode in own.episodes]
    return [
        {
            "what": episode.kind,
            "machine/section": unit,
            "from": _moment(timeline.times[episode.rows][0]),
            "to": _moment(timeline.times[episode.rows][-1]),
            "windows": "" if timeline.statuses[episode.worst] == NO_DATA else episode.windows,
            "worst window": episode.place,
        }
        for episode, unit, timeline in sorted(found, key=lambda own: own[0].rank)[:top]
    ]


def _moment(time: float) -> str:
    moment = datetime.fromtimestamp(time)
    return f"{moment.day} {moment:%B %Y, %H:%M}"
