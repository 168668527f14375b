"""Figures of scores and embeddings. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve

from asd.evaluation.metrics import Outcome, roc_area

COLOURS = {"training": "#b8bec6", "normal": "#2a78b5", "unlabelled": "#6d5fa8", "anomaly": "#d9532c"}


def new_axes(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((4.2, 3.3), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def roc_curves(outcomes: Sequence[Outcome]) -> Figure:
    """One curve per section and domain: that domain's normal clips against all of the section's anomalies."""
    figure, axes = new_axes("ROC", "false-alarm rate", "recall")
    for section, domain in sorted({(o.section, o.domain or "") for o in outcomes if not o.anomaly}):
        part = [o for o in outcomes if o.section == section and (o.anomaly or (o.domain or "") == domain)]
        alarms, recall, _ = roc_curve([o.anomaly for o in part], [o.score for o in part])
        name = f"{section} {domain}".strip().replace("$", r"\$")
        axes.plot(alarms, recall, label=f"section {name}: AUC {roc_area(part):.2f}")
    axes.plot([0, 1], [0, 1], color=COLOURS["training"], linestyle=":")
    axes.legend(fontsize=7, frameon=False, loc="lower right")
    return figure


def score_histogram(scores: Sequence[float], kinds: Sequence[str], threshold: float | None = None) -> Figure:
    """The last bar also holds the scores that lie far out, which would squeeze the rest into one."""
    figure, axes = new_axes("Scores", "score", "clips")
    values = np.asarray(scores, float)
    low = values.min() if threshold is None else min(values.min(), threshold)
    high = float(np.quantile(values, 0.98, method="lower"))
    if threshold is not None:
        high = float(np.clip(high, threshold + 0.2 * (threshold - low), threshold + 4 * (threshold - low)))
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    if values.max() > high:
        axes.set_xlabel("score (the last bar includes all higher ones)")
    edges = np.linspace(low, max(high, low + 1e-6), 31)
    for kind, colour in COLOURS.items():
        if kind in kinds:
            axes.hist(
                values[np.array(kinds) == kind].clip(max=edges[-1]), edges.tolist(), color=colour, alpha=0.7, label=kind
            )
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(fontsize=7, frameon=False)
    return figure


def embedding_map(vectors: np.ndarray, kinds: Sequence[str]) -> Figure:
    figure, axes = new_axes("Embeddings", "first principal component", "second")
    points = PCA(2, random_state=0).fit_transform(np.pad(vectors, ((0, 0), (0, 1))))
    for kind, colour in COLOURS.items():
        if kind in kinds:
            x, y = points[np.array(kinds) == kind].T
            axes.scatter(x, y, s=14, color=colour, alpha=0.8, label=kind, linewidths=0)
    axes.legend(fontsize=7, frameon=False)
    return figure


def pixels(figure: Figure) -> np.ndarray:
    """Height by width by RGB."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
