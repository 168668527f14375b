"""An explanation, and a trend, as pictures."""

import io
import warnings
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from asd.evaluation.plots import COLOURS, new_axes
from asd.files import legible
from asd.report.runs import runs
from asd.report.timeline import ANOMALOUS, DEAD, ERROR, INTERFERENCE, NO_DATA, NORMAL, STOPPED, URGENCY, Timeline
from asd.report.trends import Trend, medians

if TYPE_CHECKING:
    from asd.report.explanation import Explanation

_UP, _DOWN = ("#00c8f0", "solid"), ("#5fe03a", "dashed")
_TICKS = (100, 500, 1000, 2000, 4000, 7000, 12000, 20000, 40000, 80000)
_MOST_MEMBERS, _MOST_DOTS = 10, 3000
_DOTS = (NORMAL, "normal", "normal"), (INTERFERENCE, "interference", "training"), (ANOMALOUS, "anomalous", "anomaly")
_SHADES = {STOPPED: "#c9ced4", NO_DATA: "#f3dc8c", DEAD: "#cdb4e6", ERROR: "#f2b0a6"}


def draw(explanation: "Explanation", name: str, headline: bool = True) -> Figure:
    """Draw a window with its regions marked, beside the nearest healthy window and the members' shares in the score.

    Args:
        explanation: What `explain` gave.
        name: The recording's name.
        headline: Write the sentence and the score above, for a picture that is seen by itself.

    Returns:
        The figure.
    """
    verdict, height = explanation.verdict, 4.5 if headline else 3.7
    figure = Figure((12, height), dpi=100)  # a fixed layout, since fitting one takes as long as drawing
    bottom, tall = 0.8 / height, 2.6 / height
    clip, normal, shares = (
        figure.add_axes((x, bottom, w, tall)) for x, w in ((0.07, 0.33), (0.425, 0.33), (0.865, 0.115))
    )
    if headline:
        figure.text(0.01, 0.98, explanation.sentence, size=12, weight="bold", va="top", wrap=True)
        status = verdict.status.upper() if verdict.anomalous else verdict.status.capitalize()
        figure.text(0.01, 0.845, f"{status}: score {verdict.score:.3g}, threshold {verdict.threshold:.3g}")

    healthy, levels = explanation.healthy, explanation.levels
    reference = levels if explanation.normal_levels is None else explanation.normal_levels
    low, high = np.quantile(reference, [0.02, 0.999])
    limits = low, high + 0.1 * (high - low)
    _panel(clip, explanation, levels, explanation.start, _short(name), limits)
    clip.set_ylabel("Hz" if healthy else "row")
    clip.yaxis.set_label_coords(-0.165, 0.5)
    normal.yaxis.set_visible(False)
    if explanation.frequencies is not None:
        ticks = [tick for tick in _TICKS if tick < explanation.frequencies[-1]]
        clip.set_yticks(_heights(explanation, ticks), map(str, ticks))
    if explanation.normal_levels is None:
        normal.set_axis_off()
        normal.text(0.5, 0.5, "This detector keeps no healthy array.", ha="center")
    else:
        title = f"nearest healthy: {_short(healthy.record.name)}" if healthy else "from the nearest healthy arrays"
        _panel(normal, explanation, reference, healthy.span[0] if healthy and healthy.span else 0, title, limits)
    _mark(clip, explanation)
    if explanation.regions:
        figure.text(0.07, 0.1 / height, _key(explanation), size=9, color="#444444")

    ranked = sorted(explanation.shares.items(), key=lambda item: item[1])[-_MOST_MEMBERS:]
    shares.barh(range(len(ranked)), [100 * share for _, share in ranked], color=COLOURS["normal"])
    for row, (member, _) in enumerate(ranked):
        shares.text(-4, row, member[:16], size=9, ha="right", va="center", parse_math=False)
    shares.set(xlabel="share of the score, %", xlim=(0, 100), xticks=[0, 50, 100], yticks=[])
    shares.set_ylim(min(len(ranked) - 6, 0) - 0.6, len(ranked) - 0.4)  # a few bars are not made thicker
    shares.spines[["top", "right"]].set_visible(False)
    return figure


def trend(timeline: Timeline, found: Trend) -> Figure:
    """Draw scores against the time of recording, and shade the times that have no score of the running machine.

    Args:
        timeline: A machine's verdicts. Of very many, an even sample is drawn.
        found: What `trend_of` gave.

    Returns:
        The figure.
    """
    figure, axes = new_axes("Scores over time", "", "score less threshold")
    if timeline.alarms is not None:
        figure.set_size_inches(10.4, 3)
    step = -(-len(timeline.times) // _MOST_DOTS)
    for status, label, colour in _DOTS:
        if len(rows := np.flatnonzero((timeline.statuses == status) & np.isfinite(timeline.excess))):
            rows = rows[::step] if len(rows) > _MOST_DOTS / 10 else rows  # rare ones are all drawn
            size = 7 if len(timeline.times) < 300 else 2
            x, y = _dates(timeline.times[rows]), timeline.excess[rows]
            axes.plot(x, y, ".", markersize=size, color=COLOURS[colour], label=label)
    _shade(axes, timeline)
    if timeline.running.sum() > 100:
        times, values = medians(timeline.times[timeline.running], timeline.excess[timeline.running])
        axes.plot(_dates(times), values, color="#12395b", linewidth=1, label="median")
    if found.line:
        axes.plot(_dates(found.line[0]), found.line[1], color="#f0a202", linewidth=2, label=found.words)
    axes.axhline(0, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.3 * (high - low))  # room for the legend
    axes.legend(fontsize=7, edgecolor="none", framealpha=0.9, loc="upper left", markerscale=1.5, ncols=2)
    return figure


def png(figure: Figure) -> bytes:
    """Render a figure as PNG.

    Args:
        figure: Any figure.

    Returns:
        The file's content, with `asd` as its software.
    """
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # a file name may hold glyphs that the font lacks
        figure.savefig(buffer, format="png", metadata={"Software": "asd"}, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _shade(axes: Axes, timeline: Timeline) -> None:
    """In a history a shade lasts until the next line. Its edge keeps the shortest one visible."""
    last = len(timeline.times) - 1
    for status, colour in _SHADES.items():
        if spans := runs(timeline.statuses == status):
            is_open = timeline.alarms is not None and status != ERROR
            rows = np.array([(own.start, min(own.stop - 1 + is_open, last)) for own in spans])
            starts, ends = (date2num(_dates(timeline.times[own])) for own in rows.T)
            bars, place = list(zip(starts, ends - starts, strict=True)), axes.get_xaxis_transform()
            axes.broken_barh(bars, (0, 1), transform=place, color=colour, lw=2, zorder=0, label=URGENCY[status])
            axes.update_datalim([(starts[0], 0), (ends[-1], 0)])


def _panel(
    axes: Axes, explanation: "Explanation", levels: np.ndarray, start: float, title: str, limits: tuple[float, float]
) -> None:
    step = (explanation.end - explanation.start) / explanation.levels.shape[1]
    extent = start, start + levels.shape[1] * step, 0, len(levels)
    axes.imshow(levels, "magma", origin="lower", aspect="auto", extent=extent, clim=limits, interpolation_stage="data")
    axes.set_title(title, fontsize=10, parse_math=False, y=1)
    axes.set_autoscale_on(False)
    axes.set_xlabel("column" if explanation.frequencies is None else "seconds")
    axes.xaxis.set_label_coords(0.5, -0.12)


def _heights(explanation: "Explanation", hertz: Sequence[float]) -> np.ndarray:
    if explanation.frequencies is None:
        return np.array(hertz)
    return np.interp(hertz, explanation.frequencies, np.arange(len(explanation.frequencies)) + 0.5)


def _mark(axes: Axes, explanation: "Explanation") -> None:
    """Draw a box around each region. A change of the whole level lies in no band, and gets none."""
    margin = np.array([0, 0] if explanation.frequencies is None else [-0.7, 0.7])
    for region in (own for own in explanation.regions if own.kind != "level"):
        bottom, top = _heights(explanation, [region.low, region.high]) + margin
        corner, size = (region.start, bottom), (region.end - region.start, top - bottom)
        colour, line = _DOWN if region.is_less else _UP
        axes.add_patch(Rectangle(corner, *size, fill=False, clip_on=False, zorder=3, lw=1.4, ec=colour, ls=line))
        side = explanation.end, 0.025 * (explanation.end - explanation.start)  # shows which side of a line is marked
        axes.add_patch(Rectangle((side[0], bottom), side[1], size[1], clip_on=False, color=colour, lw=0))


def _key(explanation: "Explanation") -> str:
    if all(region.kind == "level" for region in explanation.regions):
        return "The level of the whole sound gave the score, so no band is marked."
    more, less = (
        ("louder, rougher, new or different", "quieter or steadier") if explanation.healthy else ("higher", "lower")
    )
    return (
        f"Solid blue: {more}. Dashed green: {less}. "
        f"The marks account for about {explanation.explained:.0%} of the score's rise."
    )


def _dates(times: np.ndarray) -> np.ndarray:
    return np.array([datetime.fromtimestamp(time) for time in times], "datetime64[ms]")


def _short(name: str) -> str:
    name = legible(name)
    return name if len(name) <= 38 else f"{name[:22]}...{name[-13:]}"
