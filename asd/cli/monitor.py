"""The command `asd monitor`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from asd.audio import MAX_CHANNELS, MAX_RATE, MIN_RATE
from asd.cli import options as shared
from asd.errors import AsdError


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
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
    parser.add_argument("--once", action="store_true", help="score the folder's files and stop")
    parser.add_argument(
        "--rate", type=shared.number(int, MIN_RATE, MAX_RATE), metavar="HZ", help="of raw audio; required with -"
    )
    parser.add_argument(
        "--channels", type=shared.number(int, 1, MAX_CHANNELS), default=1, help="of raw audio (default: 1)"
    )
    parser.add_argument("--format", choices=["s16le", "s32le", "f32le"], default="s16le", help="of raw audio")


def monitor(options: Namespace) -> None:
    """Follow a folder or a stream, and write a JSON line per window."""
    from asd.deploy import feeds
    from asd.deploy.monitor import Monitor

    detector = shared.detector_from(options)
    watcher = Monitor(detector, options.machine, options.section, *options.alarm)
    if options.source == "-":
        if options.rate is None:
            raise AsdError("raw audio does not say its sample rate: give --rate")
        seconds = detector.profile(options.machine, options.section).audio.window
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            size, timeout = round(seconds * options.rate), seconds + (options.timeout or 10)
            _print_lines(
                watcher.stream(feeds.raw_blocks(stream, options.format, options.channels, size, timeout), options.rate)
            )
    elif Path(options.source).is_dir():
        channel = detector.select(options.machine, options.section)[0].audio.channel
        clips = feeds.new_files(Path(options.source), options.settle, not options.once, channel)
        _print_lines(watcher.files(clips, options.timeout or float("inf")))
    else:
        raise AsdError(f"{options.source}: not a folder; give a folder, or - for standard input")


def _print_lines(events: Iterable[object]) -> None:
    for event in events:
        print(json.dumps(event), flush=True)
