"""The command `asd update`."""

from argparse import Namespace
from pathlib import Path

from asd.audio import CLIP_SUFFIXES
from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, update)
    shared.add_detector(parser)
    parser.add_argument("data", type=Path, nargs="*", metavar="CLIPS", help="normal recordings to add")
    shared.add_rate(parser, None)


def update(options: Namespace) -> None:
    """Add normal clips to a detector or change its sensitivity, without training again."""
    from asd.clips import narrow, read_clips, read_training_clips
    from asd.detector import updating

    if not options.data and options.false_alarm_rate is None:
        raise AsdError("give clips to add, or --false-alarm-rate")
    # A file that is named counts as normal, even from the test split; a folder or manifest gives its training clips.
    files = [path for path in options.data if path.suffix.lower() in CLIP_SUFFIXES]
    others = [path for path in options.data if path not in files]
    clips = narrow(
        read_clips(files) + (read_training_clips(others) if others else []), options.machine, options.section
    )
    detector = updating.update(
        options.detector, clips, options.machine, options.section, options.false_alarm_rate, options.device
    )
    print(tables.saved(detector, options.detector))
