"""The command `asd submit`."""

from argparse import Namespace
from pathlib import Path

from asd.cli import options as shared
from asd.errors import AsdError
from asd.files import exclusive


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, submit)
    shared.add_detector(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--allow-trial", action="store_true", help="accept a detector that was trained with --quick")


def submit(options: Namespace) -> None:
    """Write the challenge's score and decision files for the test clips."""
    from asd.detector.assessment import comparable_score, held_out_verdicts
    from asd.evaluation.submission import write_submission

    detector = shared.trained_detector_from(options)
    if detector.recipe.get("quick") and not options.allow_trial:
        raise AsdError(f"{options.detector}: it is only a quick trial; train without --quick, or add --allow-trial")
    clips = [clip for clip in shared.clips_from(options, detector) if clip.split in (None, "test")]
    if not clips:
        raise AsdError(f"{options.data[0]}: no test clips")
    verdicts = held_out_verdicts(detector, clips, options.machine, options.section)
    rows = [(clip, comparable_score(detector, verdict), verdict.anomalous) for clip, verdict in verdicts]
    with exclusive(options.out):
        print(f"Wrote {len(write_submission(options.out, rows))} files for {len(rows)} clips to {options.out}")
