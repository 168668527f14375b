"""The command `asd monitor`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from asd.audio import MAX_CHANNELS, MAX_RATE, MIN_RATE
from asd.cli import options as shared
from asd.errors import AsdError
from asd.files import exclusive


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
    parser.add_argument("--once", action="store_true", help="stop when the folder's files or the stream are done")
    parser.add_argument("--alarm-on-stop", action="store_true", help="count a stopped machine towards the alarm")
    parser.add_argument("--history", type=Path, metavar="FILE", help="keep every window here, and go on from it")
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
    from asd.deploy.alarms import AlarmRule
    from asd.deploy.monitor import Monitor

    if options.source != "-" and not Path(options.source).is_dir():
        raise AsdError(f"{options.source}: not a folder; give a folder, or - for standard input")
    if options.source == "-" and options.rate is None:
        raise AsdError("raw audio does not say its sample rate: give --rate")
    needed, among = options.alarm
    detector, rule = shared.detector_from(options), AlarmRule(needed, among, options.alarm_on_stop)
    with exclusive(options.history) if options.history else nullcontext():
        watcher = Monitor(detector, options.machine, options.section, rule, options.history)
        if options.source != "-":
            channel = detector.select(options.machine, options.section)[0].audio.channel
            clips = feeds.new_files(Path(options.source), options.settle, not options.once, channel)
            _print_lines(watcher.files(clips, options.timeout or float("inf")))
            return
        audio = detector.profile(options.machine, options.section).audio_settings
        if (highest := max(own.channel for own in audio.microphones())) >= options.channels:
            raise AsdError(f"the detector reads channel {highest}, counted from 0: give the stream's --channels")
        seconds = audio.window
        size, timeout = round(seconds * options.rate), seconds + (options.timeout or 10)
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            blocks = feeds.raw_blocks(stream, options.format, options.channels, size, timeout)
            _print_lines(watcher.stream(blocks, options.rate))
        if not options.once:
            _print_lines([watcher.no_data()])
            raise AsdError("the stream has ended; add --once if it is meant to")


def _print_lines(events: Iterable[object]) -> None:
    for event in events:
        print(json.dumps(event), flush=True)
