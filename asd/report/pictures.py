"""An explanation, and a trend, as pictures."""

import io
import warnings
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from asd.detector.spectrograms import HOP_SECONDS
from asd.evaluation.plots import COLOURS, new_axes
from asd.files import legible
from asd.report.explanation import Explanation

_MARK = "#00e5ff"
_TICKS = (100, 250, 500, 1000, 2000, 4000, 7000, 12000, 20000, 40000, 80000)


def draw(explanation: Explanation, name: str) -> Figure:
    """Draw a window with its regions marked, beside the nearest normal window and the members' shares in the score.

    Args:
        explanation: What `explain` gave.
        name: The recording's name, for the title.

    Returns:
        The figure.
    """
    verdict, frequencies = explanation.verdict, explanation.frequencies
    figure = Figure((12, 4.2), dpi=100, layout="constrained")
    clip, normal, shares = figure.subplots(1, 3, width_ratios=[5, 5, 2])
    status = verdict.status.upper() if verdict.anomalous else verdict.status.capitalize()
    figure.suptitle(
        f"{status}: score {verdict.score:.3g}, threshold {verdict.threshold:.3g}; "
        f"level {explanation.level_change:+.1f} dB against the nearest normal clip"
    )

    def height(hertz: float | Sequence[float]) -> np.ndarray:
        return np.interp(hertz, frequencies, np.arange(len(frequencies)) + 0.5)

    low, high = np.quantile(explanation.normal_levels, [0.02, 0.999])
    ticks = [tick for tick in _TICKS if tick < frequencies[-1]]
    panels = (
        (clip, explanation.levels, explanation.start, _short(name)),
        (normal, explanation.normal_levels, 0, f"nearest normal: {_short(explanation.normal_name)}"),
    )
    for axes, levels, start, title in panels:
        extent = start, start + (levels.shape[1] + 1) * HOP_SECONDS, 0, len(levels)
        axes.imshow(levels, "magma", origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high + 5)
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set_yticks(height(ticks), map(str, ticks))
        axes.set(xlabel="seconds", ylabel="Hz")
    for region in explanation.regions:
        bottom, top = height([region.low, region.high]) + np.array([-1, 1])
        corner, width = (region.start, bottom), region.end - region.start
        clip.add_patch(
            Rectangle(corner, width, top - bottom, fill=False, clip_on=False, zorder=3, edgecolor=_MARK, linewidth=1.3)
        )

    ranked = sorted(explanation.shares.items(), key=lambda item: item[1])[-12:]
    shares.barh(range(len(ranked)), [100 * share for _, share in ranked], color=COLOURS["normal"])
    shares.set_yticks(range(len(ranked)), [member for member, _ in ranked], fontsize=9, parse_math=False)
    shares.set(xlabel="share of the score, %", xlim=(0, 100))
    shares.spines[["top", "right"]].set_visible(False)
    return figure


def trend(times: Sequence[datetime], scores: Sequence[float], kinds: Sequence[str], threshold: float) -> Figure:
    """Draw scores against the time of recording.

    Args:
        times: When each clip was recorded.
        scores: Each clip's score.
        kinds: For each clip, `training`, `normal`, `unlabelled` or `anomaly`.
        threshold: Where to draw a horizontal line.

    Returns:
        The figure.
    """
    figure, axes = new_axes("Scores over recording time", "", "score")
    for kind, colour in COLOURS.items():
        if points := [(time, score) for time, score, own in zip(times, scores, kinds, strict=True) if own == kind]:
            x, y = zip(*points, strict=True)
            axes.scatter(x, y, s=14, color=colour, label=kind, linewidths=0)
    axes.axhline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.legend(fontsize=7, frameon=False)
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
        figure.savefig(buffer, format="png", metadata={"Software": "asd"})
    return buffer.getvalue()


def _short(name: str) -> str:
    name = legible(name)
    return name if len(name) <= 42 else f"{name[:26]}...{name[-13:]}"
