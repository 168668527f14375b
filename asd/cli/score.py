"""The command `asd score`."""

import logging
from argparse import Namespace
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asd.audio.features import FEATURE_SUFFIX
from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError, SilentRecordingError
from asd.files import check_output, write_csv, write_json

if TYPE_CHECKING:
    from asd.detector import Verdict

log = logging.getLogger(__name__)

SCORE_COLUMNS = ("path", "machine", "section", "score", "threshold", "anomalous", "start", "end", "error", "status")
_ANOMALY_STATUS = 3  # argparse uses 2
_MOST_NAMED = 2  # files with the same error


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, score)
    shared.add_detector(parser, exported=True)
    shared.add_data(parser, "AUDIO")
    parser.add_argument("--channel", type=int, help="the audio channel (default: the one it was trained on)")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the verdicts as CSV, or as JSON to a .json file"
    )
    parser.add_argument("--fail-on-anomaly", action="store_true", help="exit with status 3 if a recording is anomalous")


def score(options: Namespace) -> int:
    """Give each recording a score and a verdict.

    The exit status is 1 if any file could not be scored. An anomaly changes it only with --fail-on-anomaly.
    """
    suffix = options.out.suffix.lower() if options.out else ""
    if suffix in (".xlsx", ".xls", ".ods"):
        raise AsdError(f"{options.out}: asd writes CSV or JSON; name it .csv, which spreadsheets open")
    as_json = suffix == ".json"
    check_output(options.out, ",".join(SCORE_COLUMNS[:-1]).encode() + rb'|\A\[\s*\{\s*"path": ' * as_json)
    detector = shared.detector_from(options)
    clips = shared.clips_from(options, detector)
    results = detector.score_clips(clips, options.machine, options.section, options.channel)
    rows = [_row(clip.path, result) for clip, result in zip(clips, results, strict=True)]
    _log_errors(rows)
    if as_json:
        write_json(options.out, rows)
    elif options.out:
        write_csv(options.out, [SCORE_COLUMNS, *(list(row.values()) for row in rows)])
    else:
        print(tables.table([*SCORE_COLUMNS[:5], "verdict", "where"], [_shown(row) for row in rows]))
    errors, counts = sum(bool(row["error"]) for row in rows), Counter(row["status"] for row in rows if not row["error"])
    others = [f"{counts[name]} {name}" for name in ("stopped", "dead microphone", "interference") if counts[name]]
    others += [f"{errors} could not be scored"] * bool(errors)
    log.info("; ".join([f"{counts['anomalous']} of {len(rows) - errors} anomalous", *others]))
    return _ANOMALY_STATUS if options.fail_on_anomaly and any(row["anomalous"] for row in rows) else int(errors > 0)


def _row(path: Path, result: "Verdict | AsdError") -> dict[str, Any]:
    row = dict.fromkeys(SCORE_COLUMNS) | {"path": str(path)}
    if isinstance(result, AsdError):
        status = "dead microphone" if isinstance(result, SilentRecordingError) else "error"
        return row | {"error": str(result).removeprefix(f"{path}: "), "status": status}
    rounded = {"anomalous": int(result.anomalous), "start": round(result.start, 3), "end": round(result.end, 3)}
    return row | asdict(result) | rounded


def _shown(row: dict[str, Any]) -> list[object]:
    if row["error"]:
        return [row["path"], *[None] * 4, "ERROR", None]
    figures, verdict = [f"{row[key]:.4g}" for key in ("score", "threshold")], row["status"]
    where = None if row["path"].lower().endswith(FEATURE_SUFFIX) else f"{row['start']:.1f}-{row['end']:.1f} s"
    return [
        row["path"],
        row["machine"],
        row["section"],
        *figures,
        verdict.upper() if row["anomalous"] else verdict,
        where,
    ]


def _log_errors(rows: list[dict[str, Any]]) -> None:
    """The same error for many files is printed once."""
    paths = defaultdict(list)
    for row in (row for row in rows if row["error"]):
        paths[row["error"]].append(row["path"])
    for error, own in paths.items():
        for name in own if len(own) <= _MOST_NAMED else [f"{own[0]} and {len(own) - 1} more files"]:
            log.error("asd: %s: %s", name, error)
