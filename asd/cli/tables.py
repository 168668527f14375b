"""Results as tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from asd.errors import AsdError
from asd.evaluation.metrics import FIGURES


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


def check_output(path: Path | None, *signatures: bytes) -> None:
    """An output file may replace an earlier result of its kind, known by its first bytes, and nothing else."""
    if path and path.is_dir():
        raise AsdError(f"{path}: this is a folder; give a file name")
    if path and path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            start = file.read(512)
        if not any(signature in start for signature in signatures):
            raise AsdError(f"{path}: it exists and is not an earlier result, so it is left alone; choose another name")
