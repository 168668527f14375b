"""One self-contained page about a detector's recordings, a monitor's history, or both."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.data import Clip
from asd.data.clip import section_name
from asd.errors import AsdError
from asd.evaluation.metrics import FIGURES
from asd.report.history import read_history
from asd.report.overview import episode_rows, summarise
from asd.report.pages import render

if TYPE_CHECKING:
    from asd.detector import Detector


def report(
    detector: "Detector | None",
    clips: Sequence[Clip],
    machine: str | None = None,
    section: str | None = None,
    top: int = 8,
    history: Path | None = None,
    healthy: Sequence[Clip] = (),
) -> tuple[str, list[str]]:
    """Make an HTML page with each machine's state and trend, metrics, plots, and the most urgent recordings.

    Args:
        detector: The detector, or None for a report on a history alone.
        clips: The recordings. Those of the test split or of no split are used, or all if there are none. A training
            clip is shown with its held-out score.
        machine: The machine of all clips, in place of what their layout says. Of a history, only this one is shown.
        section: The section, in the same way.
        top: How many clips are shown with their audio and explanation, and how many episodes of a history.
        history: The file of `asd monitor --history`. It gives the state and trend of the machines that it holds.
        healthy: The training recordings, if they are no longer where they were.

    Returns:
        The page, and a message for each file that could not be scored.
    """
    histories = {
        unit: own
        for unit, own in (read_history(history, top) if history else {}).items()
        if machine in (None, unit.machine) and (section is None or section_name(section) == unit.section)
    }
    if history and not histories:
        raise AsdError(f"{history}: it holds no window of that machine and section")
    summaries, findings = {unit: summarise(unit, own.timeline) for unit, own in histories.items()}, None
    if detector:
        from asd.report.recordings import findings_of  # a history alone needs no torch

        findings = findings_of(detector, clips, machine, section, top, healthy, histories)
        for own in findings.summaries:
            known = summaries.get(own.unit, own)
            summaries[own.unit] = replace(known, images=known.images | own.images)
    page = render(
        "report.html",
        summaries=sorted(summaries.values(), key=lambda own: own.rank),
        episodes=episode_rows(histories, top),
        episode_count=sum(own.episode_count for own in histories.values()),
        monitored=histories,
        findings=findings,
        names=FIGURES,
    )
    return page, findings.problems if findings else []
