"""The challenge's score, decision and ground-truth files."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from asd.data import Clip
from asd.data.names import parse_name
from asd.data.tables import read_text
from asd.errors import AsdError
from asd.evaluation.metrics import Outcome
from asd.files import as_written, check_output, write_csv

_SCORE_FILE = re.compile(
    r"anomaly_score_(?:DCASE\d{4}T2)?(?P<part>(?P<machine>.+)_(?P<kind>section|id)_(?P<section>[^_]+)"
    r"(?:_(?P<domain>source|target))?(?:_test)?)(?:_seed.*)?\.csv"
)


def write_submission(folder: Path, rows: Iterable[tuple[Clip, float, bool]]) -> list[Path]:
    """Write each section's scores and decisions in name order, as the official evaluator needs them.

    Args:
        folder: Where the files go.
        rows: Each clip with its score and whether it is flagged.

    Returns:
        The files that were written.
    """
    parts: dict[str, dict[str, tuple[float, bool]]] = defaultdict(dict)
    for clip, score, flagged in rows:
        part = parts[_part(clip)]
        if clip.path.name in part:
            raise AsdError(f"{clip.path}: another clip of {clip.unit} has this name, and a submission lists names only")
        part[clip.path.name] = score, flagged
    files: dict[Path, list[tuple[str, float]]] = {}
    for name, part in parts.items():
        ordered = sorted(part.items())
        files[folder / f"anomaly_score_{name}.csv"] = [(clip, score) for clip, (score, _) in ordered]
        files[folder / f"decision_result_{name}.csv"] = [(clip, int(flagged)) for clip, (_, flagged) in ordered]
    for path in files:
        check_output(path, rb'\A.+\.\w+"?,[-+.e\d]+\r?\n')
    for path, lines in files.items():
        write_csv(path, lines)
    return list(files)


def read_submission(folder: Path, truth: Path | None = None) -> list[Outcome]:
    """Read score files and any decision files beside them, and match them with labels by the clips' names.

    Args:
        folder: It holds the `anomaly_score_*.csv` files.
        truth: The folder that holds `ground_truth_data/`. Without it, labels and domains come from the clips' names.

    Returns:
        One outcome for each scored clip.
    """
    files = [(path, match) for path in sorted(folder.glob("*.csv")) if (match := _SCORE_FILE.fullmatch(path.name))]
    if not files:
        raise AsdError(f"{folder}: no files named anomaly_score_<machine>_section_<NN>_test.csv")
    parts: dict[str, Path] = {}
    for path, match in files:
        if (other := parts.setdefault(match["part"], path)) != path:
            raise AsdError(f"{path}: {other.name} has scores for the same section; keep each run in its own folder")
    if truth:
        given = {f"ground_truth_{match['part']}.csv" for _, match in files}
        if absent := [path.name for path in sorted(truth.glob("ground_truth_data/*.csv")) if path.name not in given]:
            raise AsdError(f"{folder}: no scores for {len(absent)} of the truth's files, such as {absent[0]}")
    return [outcome for path, match in files for outcome in _read_part(path, match, truth)]


def _part(clip: Clip) -> str:
    machine, section = clip.unit
    if re.search(r"[/\\]", machine + section):
        raise AsdError(f"{clip.path}: '{clip.unit}' cannot be part of a file name")
    if clip.year == 2020:
        return f"{machine}_id_{section}"
    return f"{machine}_section_{section}{f'_{clip.domain}' if clip.year == 2021 else ''}_test"


def _read_part(path: Path, match: re.Match[str], truth: Path | None) -> list[Outcome]:
    scores = _read_column(path)
    decisions = path.with_name(path.name.replace("anomaly_score_", "decision_result_", 1))
    flags = _read_flags(decisions, scores, path) if decisions.exists() else {}
    named = {name: parse_name(Path(name)) for name in scores}
    domains = {name: match["domain"] or clip.domain for name, clip in named.items()}
    if truth:
        name = f"ground_truth_{match['part']}.csv"
        labels = _read_flags(truth / "ground_truth_data" / name, scores, path)
        if not match["domain"] and (truth / "ground_truth_domain").exists():
            targets = _read_flags(truth / "ground_truth_domain" / name, scores, path)
            domains = {clip: "target" if target else "source" for clip, target in targets.items()}
    elif unlabelled := [name for name, clip in named.items() if clip.label is None]:
        raise AsdError(f"{path}: the name {unlabelled[0]} holds no label; give the ground truth with --truth")
    else:
        labels = {name: clip.label == "anomaly" for name, clip in named.items()}
    year = 2021 if match["domain"] else None
    return [
        Outcome(match["machine"], match["section"], domains[name], labels[name], score, flags.get(name), year)
        for name, score in scores.items()
    ]


def _read_flags(path: Path, scores: dict[str, float], score_path: Path) -> dict[str, bool]:
    values = _read_column(path)
    for names, lacking in (values.keys() - scores.keys(), score_path), (scores.keys() - values.keys(), path):
        if names:
            raise AsdError(f"{lacking}: no row for {min(names)} ({len(names)} missing); the two files must match")
    if odd := [name for name, value in values.items() if value not in (0, 1)]:
        raise AsdError(f"{path}: the value for {odd[0]} is neither 0 nor 1")
    return {name: bool(value) for name, value in values.items()}


def _read_column(path: Path) -> dict[str, float]:
    if not path.is_file():
        raise AsdError(f"{path}: no such file")
    values = {}
    for line, row in enumerate(csv.reader(read_text(path).splitlines()), 1):
        if not "".join(row).strip():
            continue
        try:
            name, value = as_written(row[0].strip()), float(row[1])
        except (IndexError, ValueError):
            raise AsdError(f"{path}, line {line}: expected a file name, a comma and a number") from None
        if name in values or not math.isfinite(value):
            raise AsdError(f"{path}, line {line}: {name} is listed twice, or its value is not finite")
        values[name] = value
    return values
