"""The commands `asd report` and `asd explain`."""

import logging
from argparse import Namespace
from pathlib import Path

from asd.audio import open_file
from asd.cli import options as shared
from asd.cli import tables
from asd.files import check_output, replacing, write_text

log = logging.getLogger(__name__)


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, report)
    shared.add_detector(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument("--top", type=shared.positive, default=8, metavar="N", help="suspicious clips to include")

    parser = shared.command(commands, explain)
    shared.add_detector(parser)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, default=Path("picture.png"), metavar="FILE.png")


def report(options: Namespace) -> int:
    """Write one page with figures, plots and the most suspicious clips."""
    from asd.report.report import report as make

    check_output(options.out, b'<meta name="generator" content="asd">')
    page, problems = make(
        shared.detector_from(options), shared.clips_from(options), options.machine, options.section, options.top
    )
    write_text(options.out, page)
    for problem in problems:
        log.error("asd: %s", problem)
    print(f"Wrote {options.out}")
    return int(bool(problems))


def explain(options: Namespace) -> None:
    """Draw a recording beside its nearest normal one, and mark what differs."""
    from asd.data.folders import read_folder
    from asd.report import explanation, pictures

    check_output(options.out, b"Software\0asd")
    source = open_file(options.file)
    section = shared.detector_from(options).profile(options.machine, options.section, read_folder(options.file)[0])
    found = explanation.explain(section, source)
    with replacing(options.out) as temporary:
        temporary.write_bytes(pictures.png(pictures.draw(found, options.file.name)))
    verdict, word = found.verdict, found.verdict.status.upper() if found.verdict.anomalous else found.verdict.status
    print(f"{word}: score {verdict.score:.4g}, threshold {verdict.threshold:.4g}\n")
    rows = [
        [f"{r.start:.2f} to {r.end:.2f}", f"{r.low:.0f} to {r.high:.0f}", f"{r.decibels:+.1f}"] for r in found.regions
    ]
    print(tables.table(["seconds", "Hz", "dB beyond normal"], rows) if rows else "No region stands out.")
    ranked = sorted(found.shares.items(), key=lambda item: -item[1])
    print("\n" + tables.table(["member", "share, %"], [(name, tables.percent(share)) for name, share in ranked]))
    print(f"\nWrote {options.out}")
