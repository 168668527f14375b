"""The command `asd score`."""

import logging
from argparse import Namespace
from collections import Counter
from pathlib import Path

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError, SilentRecordingError
from asd.files import check_output, write_csv

log = logging.getLogger(__name__)

SCORE_COLUMNS = ("path", "machine", "section", "score", "threshold", "anomalous", "start", "end", "error", "status")


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, score)
    shared.add_detector(parser)
    shared.add_data(parser, "AUDIO")
    parser.add_argument("--channel", type=int, help="the audio channel (default: the one it was trained on)")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="write the verdicts here instead of printing them")


def score(options: Namespace) -> int:
    """Give each recording a score and a verdict.

    The exit status is 1 if any file could not be scored; an anomaly alone does not change it.
    """

    check_output(options.out, ",".join(SCORE_COLUMNS[:-1]).encode())
    detector = shared.detector_from(options)
    clips = shared.clips_from(options)
    results = detector.score_clips(clips, options.machine, options.section, options.channel)
    rows: list[list[object]] = []
    shown: list[list[object]] = []
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, AsdError):
            log.error("asd: %s", result)
            status = "dead microphone" if isinstance(result, SilentRecordingError) else "error"
            rows.append([str(clip.path), *[None] * 7, str(result).removeprefix(f"{clip.path}: "), status])
            shown.append([clip.path, *[None] * 4, "ERROR", None])
        else:
            unit, span = (result.machine, result.section), (round(result.start, 3), round(result.end, 3))
            rows.append(
                [
                    str(clip.path),
                    *unit,
                    result.score,
                    result.threshold,
                    int(result.anomalous),
                    *span,
                    None,
                    result.status,
                ]
            )
            figures = f"{result.score:.4g}", f"{result.threshold:.4g}"
            verdict = result.status.upper() if result.anomalous else result.status
            shown.append([clip.path, *unit, *figures, verdict, "{:.1f}-{:.1f} s".format(*span)])
    if options.out:
        write_csv(options.out, [SCORE_COLUMNS, *rows])
    else:
        print(tables.table([*SCORE_COLUMNS[:5], "verdict", "where"], shown))
    errors = sum(isinstance(result, AsdError) for result in results)
    counts = Counter(result.status for result in results if not isinstance(result, AsdError))
    others = [
        f"{counts[status]} {status}" for status in ("stopped", "dead microphone", "interference") if counts[status]
    ]
    others += [f"{errors} could not be scored"] * bool(errors)
    log.info("; ".join([f"{counts['anomalous']} of {len(rows) - errors} anomalous", *others]))
    return int(errors > 0)
