"""Figures of scores and embeddings. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from asd.evaluation.metrics import Outcome, roc_area, roc_curve

_MOST_NAMED = 24
COLOURS = {"training": "#b8bec6", "normal": "#2a78b5", "unlabelled": "#6d5fa8", "anomaly": "#d9532c"}


def new_axes(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    """Make a small figure with one plot.

    Args:
        title: The plot's title.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.

    Returns:
        The figure and its axes.
    """
    figure = Figure((4.2, 3.3), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def roc_curves(outcomes: Sequence[Outcome]) -> Figure:
    """Draw a ROC curve for each section and domain, of its normal clips against all the section's anomalies.

    Args:
        outcomes: One machine's test clips.

    Returns:
        The figure.
    """
    figure, axes = new_axes("ROC", "false-alarm rate", "recall")
    for section, domain in sorted({(o.section, o.domain or "") for o in outcomes if not o.anomaly}):
        part = [o for o in outcomes if o.section == section and (o.anomaly or (o.domain or "") == domain)]
        alarms, recall = roc_curve(part)
        name = f"{section} {domain}".strip().replace("$", r"\$")
        axes.plot(alarms, recall, label=f"section {name}: AUC {roc_area(part):.2f}")
    axes.plot([0, 1], [0, 1], color=COLOURS["training"], linestyle=":")
    axes.legend(fontsize=7, frameon=False, loc="lower right")
    return figure


def score_histogram(
    scores: Sequence[float], kinds: Sequence[str], threshold: float | None = None, title: str = "Scores"
) -> Figure:
    """Draw the distribution of scores. The last bar includes extreme scores, so the rest stay readable.

    Args:
        scores: One for each clip.
        kinds: For each clip, `training`, `normal`, `unlabelled` or `anomaly`.
        threshold: Where to draw a vertical line, or None.
        title: The plot's title.

    Returns:
        The figure.
    """
    figure, axes = new_axes(title, "score", "clips")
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
    """Draw embeddings along their first two principal components.

    Args:
        vectors: One row for each clip.
        kinds: What each clip is coloured by, such as its label, class or domain.

    Returns:
        The figure.
    """
    figure, axes = new_axes("Embeddings", "first principal component", "second")
    centred = np.pad(vectors - vectors.mean(0), ((0, 0), (0, 1)))  # two components need two columns
    places, sizes, _ = np.linalg.svd(centred, full_matrices=False)  # scikit-learn is slow to import
    points = places[:, :2] * sizes[:2]
    names = [kind for kind in COLOURS if kind in kinds] + sorted(set(kinds) - COLOURS.keys())
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    for number, kind in enumerate(names):
        x, y = points[np.array(kinds) == kind].T
        colour = COLOURS.get(kind, palette(number % palette.N))
        axes.scatter(x, y, s=14, color=colour, alpha=0.8, label=kind.replace("$", r"\$"), linewidths=0)
    if len(names) <= 4:
        axes.legend(fontsize=7, frameon=False)
    elif len(names) <= _MOST_NAMED:
        figure.set_figwidth(6)
        figure.legend(fontsize=6, frameon=False, loc="outside right upper")
    return figure


def confusion(true: np.ndarray, predicted: np.ndarray, classes: Sequence[str], kind: str) -> Figure:
    """Draw a confusion matrix whose rows add up to 1.

    Args:
        true: Each clip's class, as an index.
        predicted: The class that it was given.
        classes: The classes' names.
        kind: Which clips these are, for the title.

    Returns:
        The figure.
    """
    figure, axes = new_axes(f"Confusions of {kind} clips", "predicted class", "true class")
    figure.set_size_inches(6, 5)
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (true, predicted), 1)
    figure.colorbar(axes.imshow(counts / counts.sum(1, keepdims=True).clip(min=1), "Blues", vmin=0, vmax=1))
    if len(classes) <= _MOST_NAMED:
        axes.set_xticks(range(len(classes)), classes, fontsize=7, rotation=90, parse_math=False)
        axes.set_yticks(range(len(classes)), classes, fontsize=7, parse_math=False)
    return figure


def example_inputs(features: np.ndarray) -> Figure:
    """Draw what a backbone is given.

    Args:
        features: A few clips' features, of shape (clips, bins, frames). One bin is drawn as a waveform.

    Returns:
        The figure.
    """
    figure = Figure((2.8 * len(features), 2.6), dpi=110, layout="constrained")
    figure.suptitle("Example inputs")
    for axes, own in zip(figure.subplots(1, len(features), squeeze=False)[0], features, strict=True):
        if len(own) == 1:
            axes.plot(own[0], linewidth=0.3)
            axes.set(xlabel="sample")
        else:
            axes.imshow(own, "magma", origin="lower", aspect="auto", interpolation="nearest")
            axes.set(xlabel="frame", ylabel="bin")
    return figure


def pixels(figure: Figure) -> np.ndarray:
    """Render a figure.

    Args:
        figure: Any figure.

    Returns:
        RGB bytes of shape (height, width, 3).
    """
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
