"""The commands `asd report` and `asd explain`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError
from asd.files import check_output, replacing, write_text

if TYPE_CHECKING:
    from asd.data import Clip
    from asd.report.explanation import Explanation

log = logging.getLogger(__name__)

_PAGE = b'<meta name="generator" content="asd">'


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, report)
    folder = parser.add_argument("detector", type=Path, metavar="DETECTOR", help="a folder that `asd train` wrote")
    data = parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help="folders, manifests or audio files")
    folder.required = data.required = False  # with nargs="*", argparse would allow no option between the two
    shared.add_unit(parser)
    shared.add_device(parser)
    parser.add_argument("--history", type=Path, metavar="FILE", help="what `asd monitor --history` writes")
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument("--top", type=shared.positive, default=8, metavar="N", help="clips and episodes to include")
    _add_healthy(parser)

    parser = shared.command(commands, explain)
    shared.add_detector(parser)
    parser.add_argument("file", type=Path, metavar="FILE")
    summary = "a picture, or a page that also plays the recording and a healthy one"
    parser.add_argument("--out", type=Path, default=Path("picture.png"), metavar="FILE.png|FILE.html", help=summary)
    _add_healthy(parser)


def report(options: Namespace) -> int:
    """Write one page with each machine's state and trend, plots and the most urgent clips.

    Give a detector and recordings, a monitor's history, or both.
    """
    if not options.data and (options.detector or not options.history):
        raise AsdError("give a detector and recordings (`asd report DETECTOR DATA`), or only `--history FILE`")
    from asd.report.report import report as make

    check_output(options.out, _PAGE)
    detector = shared.trained_detector_from(options) if options.data else None
    clips = shared.clips_from(options, detector) if detector else []
    page, problems = make(
        detector, clips, options.machine, options.section, options.top, options.history, _healthy(options)
    )
    write_text(options.out, page)
    for problem in problems:
        log.error("asd: %s", problem)
    print(f"Wrote {options.out}")
    return int(bool(problems))


def explain(options: Namespace) -> None:
    """Say what raised a recording's score, and draw it beside the nearest healthy one."""
    from asd.audio import open_input
    from asd.data import Clip
    from asd.data.folders import read_folder
    from asd.report import cards, explanation, pages, pictures
    from asd.report.healthy import find_file

    is_page = options.out.suffix.lower() in (".html", ".htm")
    check_output(options.out, _PAGE if is_page else b"Software\0asd")
    source, others = open_input(options.file), _healthy(options)
    section = shared.trained_detector_from(options).profile(
        options.machine, options.section, read_folder(options.file)[0]
    )
    found = explanation.explain(section, source)
    if is_page:
        card = cards.card_of(section, Clip(options.file), found, others)
        write_text(options.out, pages.render("explanation.html", card=card))
    else:
        with replacing(options.out) as temporary:
            temporary.write_bytes(pictures.png(pictures.draw(found, options.file.name)))

    verdict, word = found.verdict, found.verdict.status.upper() if found.verdict.anomalous else found.verdict.status
    print(f"{found.sentence}\n\n{word}: score {verdict.score:.4g}, threshold {verdict.threshold:.4g}")
    if found.regions:
        print(f"\n{_regions(found)}\n\nThese account for about {found.explained:.0%} of the score's rise.")
    ranked = sorted(found.shares.items(), key=lambda item: -item[1])
    print(
        "\n" + tables.table(["view or member", "share, %"], [(name, tables.percent(share)) for name, share in ranked])
    )
    if healthy := found.healthy:
        file, span = find_file(section, healthy.record, others), healthy.span
        where = f", {span[0]:.1f} to {span[1]:.1f} s" if span else ""
        print("\n" + tables.printable(f"Nearest healthy recording: {file}{where}" if isinstance(file, Path) else file))
    print(f"\nWrote {options.out}")


def _add_healthy(parser: ArgumentParser) -> None:
    summary = "the training recordings, if they have moved; may be repeated"
    parser.add_argument("--healthy", type=Path, action="append", default=[], metavar="DATA", help=summary)


def _healthy(options: Namespace) -> "list[Clip]":
    from asd.clips import read_clips

    if missing := [path for path in options.healthy if not path.exists()]:
        raise AsdError(f"{missing[0]}: no such file or folder")
    return read_clips(options.healthy) if options.healthy else []


def _regions(found: "Explanation") -> str:
    from asd.report.regions import words

    if not found.healthy:
        return tables.table(["what differs"], [[words(own)] for own in found.regions])
    rows = [[f"{r.start:.2f} to {r.end:.2f}", f"{r.low:.0f} to {r.high:.0f}", words(r)] for r in found.regions]
    return tables.table(["seconds", "Hz", "what differs"], rows)
