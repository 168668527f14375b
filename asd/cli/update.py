"""The command `asd update`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from asd.audio import CLIP_SUFFIXES
from asd.cli import options as shared
from asd.cli import summaries, tables
from asd.errors import AsdError


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, update)
    shared.add_detector(parser)
    parser.add_argument("data", type=Path, nargs="*", metavar="CLIPS", help="normal recordings to add")
    shared.add_rate(parser, None)
    parser.add_argument("--force", action="store_true", help="add the clips even if that hides known faults")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--undo", action="store_true", help="take back the last change")
    action.add_argument("--history", action="store_true", help="list the changes so far")
    action.add_argument("--add", action="store_true", help="the clips are of a new machine or section")
    parser.add_argument("--recipe", metavar="NAME|FILE", help="with --add (default: the detector's)")
    parser.add_argument("--channel", type=int, help="with --add: the audio channel")
    parser.add_argument(
        "--noise-channel", metavar="N|none", help="with --add: a far microphone (default: the detector's)"
    )


def update(options: Namespace) -> None:
    """Add normal clips or a machine to a detector, change its sensitivity, or take such a change back."""
    from asd.detector import store

    if options.undo or options.history:
        if options.data or options.false_alarm_rate is not None:
            raise AsdError("--undo and --history take no clips and no rate")
        if options.undo:
            print(f"Took back: {store.undo(options.detector)}")
        else:
            rows = [(own.time, own.change, "yes" if own.before else "no") for own in store.changes(options.detector)]
            print(tables.table(["time", "change", "can be undone"], rows) if rows else "It has not been changed.")
    elif not options.data and (options.add or options.false_alarm_rate is None):
        raise AsdError("give clips to add, or --false-alarm-rate, --undo or --history")
    elif not options.add and (options.recipe or options.channel is not None or options.noise_channel):
        raise AsdError("--recipe, --channel and --noise-channel go with --add")
    else:
        (_add if options.add else _teach)(options)


def _teach(options: Namespace) -> None:
    from asd.clips import read_clips, read_training_clips
    from asd.detector import updating

    # A file that is named counts as normal, even from the test split; a folder or manifest gives its training clips.
    files = [path for path in options.data if path.suffix.lower() in CLIP_SUFFIXES]
    others = [path for path in options.data if path not in files]
    clips = read_clips(files) + (read_training_clips(others) if others else [])
    detector, taught = updating.update(
        options.detector,
        clips,
        options.machine,
        options.section,
        options.false_alarm_rate,
        options.device,
        options.force,
    )
    if taught:
        print(summaries.taught(taught), end="\n\n")
    print(summaries.saved(detector, options.detector))


def _add(options: Namespace) -> None:
    from asd.clips import read_clips, read_training_clips
    from asd.data.clip import section_name
    from asd.detector.threshold import check_rate
    from asd.recipes.adding import add_sections

    if options.false_alarm_rate is not None:
        check_rate(options.false_alarm_rate)
    clips = read_training_clips(options.data, options.machine)
    faults = [clip for clip in read_clips(options.data, options.machine) if clip.is_known_fault]
    if options.section:
        name = section_name(options.section)
        clips, faults = (
            [replace(c, section=name) for c in own if c.section in (None, name)] for own in (clips, faults)
        )
        if not clips:
            raise AsdError(f"{options.data[0]}: no training clips of section {name}")
    settings = options.recipe, options.false_alarm_rate, options.channel, options.device, shared.noise_from(options)
    print(summaries.saved(add_sections(options.detector, clips, faults, *settings), options.detector))
