"""Commands for the factory floor: see, export, monitor, serve and update."""

import json
import logging
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from asd.audio import MAX_CHANNELS, MAX_RATE, MIN_RATE, SUFFIXES, open_file
from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError, missing_extra
from asd.files import check_output, replacing, write_text

log = logging.getLogger(__name__)

_MOST_CHECKED = 20
_OUR_ONNX = b"\x12\x03asd"  # the producer's name


def register(commands: shared.Commands) -> None:
    parser = shared.command(commands, report)
    shared.add_detector(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument("--top", type=shared.positive, default=8, metavar="N", help="suspicious clips to include")

    parser = shared.command(commands, explain)
    shared.add_detector(parser)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, default=Path("picture.png"), metavar="FILE.png")

    parser = shared.command(commands, export)
    parser.add_argument("detector", type=Path, metavar="DETECTOR|CHECKPOINT")
    shared.add_unit(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help=".onnx, or for a checkpoint .safetensors"
    )
    parser.add_argument("--check", dest="data", type=Path, nargs="+", metavar="AUDIO", help="also check on these clips")

    parser = shared.command(commands, monitor)
    shared.add_detector(parser)
    parser.add_argument("source", metavar="SOURCE", help="a folder to follow, or - for raw audio on standard input")
    parser.add_argument(
        "--alarm",
        type=shared.positive,
        nargs=2,
        default=[3, 5],
        metavar=("K", "N"),
        help="K windows of the last N (default: 3 5)",
    )
    parser.add_argument(
        "--timeout",
        type=shared.number(float, 0.01, 1e6),
        metavar="S",
        help="report 'no data' after this long without audio",
    )
    parser.add_argument(
        "--settle",
        type=shared.number(float, 0),
        default=2,
        metavar="S",
        help="how long a file must be unchanged (default: 2)",
    )
    parser.add_argument("--once", action="store_true", help="judge the folder's files and stop")
    parser.add_argument(
        "--rate", type=shared.number(int, MIN_RATE, MAX_RATE), metavar="HZ", help="of raw audio; required with -"
    )
    parser.add_argument(
        "--channels", type=shared.number(int, 1, MAX_CHANNELS), default=1, help="of raw audio (default: 1)"
    )
    parser.add_argument("--format", choices=["s16le", "s32le", "f32le"], default="s16le", help="of raw audio")

    parser = shared.command(commands, serve)
    shared.add_detector(parser)
    parser.add_argument("--host", default="127.0.0.1", help="any but a loopback address needs a token")
    parser.add_argument("--port", type=shared.number(int, 0, 65535), default=8000)
    parser.add_argument("--token", default=os.environ.get("ASD_TOKEN"), help="or set ASD_TOKEN, which ps does not show")
    parser.add_argument(
        "--max-mb", type=shared.number(float, 0.001), default=100, help="the largest upload (default: 100)"
    )

    parser = shared.command(commands, update)
    shared.add_detector(parser)
    parser.add_argument("data", type=Path, nargs="*", metavar="CLIPS", help="normal recordings to add")
    shared.add_rate(parser, None)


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
    from asd.clips.folders import read_folder
    from asd.report import explanation, pictures

    check_output(options.out, b"Software\0asd")
    source = open_file(options.file)
    profile = shared.detector_from(options).profile(options.machine, options.section, read_folder(options.file)[0])
    found = explanation.explain(profile, source)
    with replacing(options.out) as temporary:
        temporary.write_bytes(pictures.png(pictures.draw(found, options.file.name)))
    verdict, word = found.verdict, "ANOMALOUS" if found.verdict.anomalous else "normal"
    print(f"{word}: score {verdict.score:.4g}, threshold {verdict.threshold:.4g}\n")
    rows = [
        [f"{r.start:.2f} to {r.end:.2f}", f"{r.low:.0f} to {r.high:.0f}", f"{r.decibels:+.1f}"] for r in found.regions
    ]
    print(tables.table(["seconds", "Hz", "dB beyond normal"], rows) if rows else "No region stands out.")
    ranked = sorted(found.shares.items(), key=lambda item: -item[1])
    print("\n" + tables.table(["member", "share, %"], [(name, tables.percent(share)) for name, share in ranked]))
    print(f"\nWrote {options.out}")


def export(options: Namespace) -> None:
    """Write a detector as one ONNX file from waveform to verdict, or a checkpoint's network."""
    try:
        (_export_checkpoint if options.detector.is_file() else _export_detector)(options)
    except ModuleNotFoundError as error:
        raise missing_extra(f"ONNX export, which imports {error.name},", "export") from None


def monitor(options: Namespace) -> None:
    """Follow a folder or a stream, and write a JSON line per window."""
    from asd.deploy import feeds
    from asd.deploy.monitor import Monitor

    detector = shared.detector_from(options)
    watcher = Monitor(detector, options.machine, options.section, *options.alarm)
    if options.source == "-":
        if options.rate is None:
            raise AsdError("raw audio does not say its sample rate: give --rate")
        seconds = detector.profile(options.machine, options.section).hearing.window
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            size, timeout = round(seconds * options.rate), seconds + (options.timeout or 10)
            _print_lines(
                watcher.stream(feeds.raw_blocks(stream, options.format, options.channels, size, timeout), options.rate)
            )
    elif Path(options.source).is_dir():
        channel = detector.select(options.machine, options.section)[0].hearing.channel
        clips = feeds.new_files(Path(options.source), options.settle, not options.once, channel)
        _print_lines(watcher.files(clips, options.timeout or float("inf")))
    else:
        raise AsdError(f"{options.source}: not a folder; give a folder, or - for standard input")


def serve(options: Namespace) -> None:
    """Judge recordings over HTTP, with a page to drop them on."""
    try:
        from asd.deploy import server
    except ModuleNotFoundError:
        raise missing_extra("asd serve", "serve") from None
    if not options.token and not server.is_loopback(options.host):
        raise AsdError(f"{options.host} can be reached from other computers: set ASD_TOKEN or give --token")
    app = server.create_app(
        shared.detector_from(options), options.machine, options.section, options.token, int(options.max_mb * 1e6)
    )
    server.serve(app, options.host, options.port)


def update(options: Namespace) -> None:
    """Add normal clips to a detector or change its sensitivity, without training again."""
    from asd.clips import read_clips, read_training_clips
    from asd.clips.selection import narrow
    from asd.detector import updating

    if not options.data and options.false_alarm_rate is None:
        raise AsdError("give clips to add, or --false-alarm-rate")
    # A file that is named is vouched for, even from the test split; a folder or manifest gives its training clips.
    files = [path for path in options.data if path.suffix.lower() in SUFFIXES]
    others = [path for path in options.data if path not in files]
    clips = narrow(
        read_clips(files) + (read_training_clips(others) if others else []), options.machine, options.section
    )
    detector = updating.update(options.detector, clips, options.machine, options.section, options.false_alarm_rate)
    print(tables.saved(detector, options.detector))


def _print_lines(events: Iterable[object]) -> None:
    for event in events:
        print(json.dumps(event), flush=True)


def _export_detector(options: Namespace) -> None:
    from asd.deploy.export import TOLERANCE
    from asd.deploy.export import export as write

    if options.out.suffix == ".safetensors":
        raise AsdError("a detector's folder already is safetensors with a config; export it as .onnx")
    check_output(options.out, _OUR_ONNX)
    profile = shared.detector_from(options).profile(options.machine, options.section)
    paths = [clip.path for clip in shared.clips_from(options)] if options.data else []
    paths = paths[:: -(-len(paths) // _MOST_CHECKED) or 1]
    log.info("Exporting %s and checking the result; this takes seconds to minutes per network.", profile.unit)
    difference = write(profile, options.out, paths)
    print(f"Wrote {options.out}, which takes {profile.sample_rate} Hz.")
    print(f"On test signals and {len(paths)} of your clips (--check) it gives the detector's verdicts.")
    print(f"Scores differ by at most {difference:.1g} deviations of the normal scores; the limit is {TOLERANCE:g}.")


def _export_checkpoint(options: Namespace) -> None:
    from asd.deploy import checkpoint
    from asd.training.checkpoints import read_checkpoint

    with tempfile.TemporaryDirectory() as scratch:
        network = read_checkpoint(options.detector, Path(scratch)).networks[-1]
        if options.out.suffix == ".safetensors":
            check_output(options.out, b'"backbone.')
            check_output(options.out.with_suffix(".json"), b'"asd.nn.Network"')
            print(f"Wrote {options.out} and {checkpoint.export_safetensors(network, options.out)}")
        else:
            check_output(options.out, _OUR_ONNX)
            checkpoint.export_onnx(network, options.out)
            print(f"Wrote {options.out}")
