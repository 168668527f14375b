"""CSV files as spreadsheets save them."""

import csv
import io
from pathlib import Path

from asd.errors import AsdError
from asd.files import as_written


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, in UTF-16 with a byte-order mark, or in Windows-1252.

    Args:
        path: The file.

    Returns:
        Its text.
    """
    from bs4.dammit import UnicodeDammit  # slow to import

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_table(path: Path, key: str) -> list[tuple[int, dict[str, str]]]:
    """Read a CSV file whose separator is a comma, a semicolon, a tab or a vertical bar.

    Args:
        path: The file.
        key: A column's name in lower case. The first row that holds it is the header.

    Returns:
        For each row below the header, its line number and its non-empty cells by the column's name in lower case.
    """
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            header = next((names for _, row in rows if key in (names := [cell.lower() for cell in row])), None)
            if header is None:
                continue
            if repeated := {name for name in header if name and header.count(name) > 1}:
                raise AsdError(f"{path}: more than one column is called '{min(repeated)}'")
            return [(line, _named(path, line, header, row)) for line, row in rows if any(row)]
        except csv.Error as error:
            raise AsdError(f"{path}, line {reader.line_num}: {error}") from None
    raise AsdError(f"{path}: no column is called '{key}'")


def _named(path: Path, line: int, header: list[str], row: list[str]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise AsdError(f"{path}, line {line}: more cells than the header has; quote cells that hold the separator")
    return {name: as_written(cell) for name, cell in zip(header, row, strict=False) if name and cell}
