"""Results as tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from asd.audio import FeatureSettings
from asd.evaluation.metrics import FIGURES

if TYPE_CHECKING:
    from asd.detector import Detector


def table(header: Sequence[str], rows: Iterable[Sequence[object]], markdown: bool = False) -> str:
    """Cells stay as they are given, so that section 00 is not 0. Control characters and markup become plain text."""
    special = r"[\\`*_\[\]<>|&]" if markdown else "(?!)"

    def plain(cell: object) -> str:
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in ("" if cell is None else str(cell)))
        return re.sub(special, r"\\\g<0>", text)

    cells = [[plain(cell) for cell in row] for row in rows]
    return tabulate(cells, [plain(name) for name in header], "github" if markdown else "simple", disable_numparse=True)


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.1f}"


def evaluation(figures: Mapping[str, Any]) -> str:
    shown = [key for key in FIGURES if any(key in row for row in figures["sections"])]
    rows = [
        [row["machine"], f"{row['section']} {row.get('domain', '')}".strip(), f"{row['normal']}+{row['anomalies']}"]
        + [percent(row.get(key)) for key in shown]
        for row in figures["sections"]
    ]
    rows.append(["all", "", "", *(percent(figures.get(key)) for key in shown)])
    header = ["machine", "section", "normal+anomalous", *(FIGURES[key] for key in shown)]
    return f"{table(header, rows)}\n\nOfficial score (DCASE {figures['rules']} rules): {100 * figures['official']:.2f}"


def saved(detector: "Detector", folder: Path) -> str:
    rows = []
    for unit, own in detector.sections.items():
        audio = own.audio
        if isinstance(audio, FeatureSettings):
            clips = f"{audio.bins} by {audio.frames}", "features"
        else:
            clips = f"{audio.window:.1f} s", f"{audio.recorded_rate} Hz"
        rows.append([*unit, len(own.records), *clips, f"{own.threshold_for():.4g}"])
    header = ["machine", "section", "recordings", "window", "audio", "threshold"]
    return f"{table(header, rows)}\n\nSaved to {folder}"
