"""Results as tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabulate import tabulate

from asd.evaluation.metrics import FIGURES


def printable(value: object) -> str:
    """Keep a user's text from acting on the terminal.

    Args:
        value: Anything, or None for nothing.

    Returns:
        Its text, with control characters written out.
    """
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in ("" if value is None else str(value)))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], markdown: bool = False) -> str:
    """Format a table. Control characters and markup in the cells become plain text.

    Args:
        header: The columns' names.
        rows: The cells. They are not parsed as numbers, so section `00` does not become `0`. None is an empty cell.
        markdown: Write a Markdown table in place of a plain one.

    Returns:
        The table, without a final newline.
    """
    special = r"[\\`*_\[\]<>|&]" if markdown else "(?!)"

    def plain(cell: object) -> str:
        return re.sub(special, r"\\\g<0>", printable(cell))

    cells = [[plain(cell) for cell in row] for row in rows]
    return tabulate(cells, [plain(name) for name in header], "github" if markdown else "simple", disable_numparse=True)


def percent(fraction: float | None) -> str:
    """Format a fraction as a percentage.

    Args:
        fraction: The value, or None.

    Returns:
        The percentage with one decimal and without a percent sign, or an empty string for None.
    """
    return "" if fraction is None else f"{100 * fraction:.1f}"


def evaluation(figures: Mapping[str, Any]) -> str:
    """Format the official metrics.

    Args:
        figures: What `asd.evaluation.evaluate` gave.

    Returns:
        A table in percent with a row for each section and one for all, followed by the official score.
    """
    shown = [key for key in FIGURES if any(key in row for row in figures["sections"])]
    rows = [
        [row["machine"], f"{row['section']} {row.get('domain', '')}".strip(), f"{row['normal']}+{row['anomalies']}"]
        + [percent(row.get(key)) for key in shown]
        for row in figures["sections"]
    ]
    rows.append(["all", "", "", *(percent(figures.get(key)) for key in shown)])
    header = ["machine", "section", "normal+anomalous", *(FIGURES[key] for key in shown)]
    return f"{table(header, rows)}\n\nOfficial score (DCASE {figures['rules']} rules): {100 * figures['official']:.2f}"
