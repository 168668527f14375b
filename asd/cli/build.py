"""The commands `asd build` and `asd embed`."""

from argparse import Namespace
from pathlib import Path

from asd.cli import options as shared
from asd.cli import summaries
from asd.files import check_output


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, build)
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the detector's folder")
    parser.add_argument("--scorer", metavar="CLASS|YAML", help="such as asd.scorers.Cosine (default: the fit's)")
    parser.add_argument("--machine", help="this machine only")
    shared.add_rate(parser)
    shared.add_device(parser)

    parser = shared.command(commands, embed)
    shared.add_detector(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz")


def build(options: Namespace) -> None:
    """Turn a fit's checkpoint and normal clips into a detector."""
    from asd import settings
    from asd.recipes import building

    scorer = options.scorer and settings.parse(options.scorer, "--scorer")
    scorer = {"class_path": scorer} if isinstance(scorer, str) else scorer
    detector = building.build(
        options.checkpoint, options.data, options.out, scorer, options.machine, options.false_alarm_rate, options.device
    )
    print(summaries.saved(detector, options.out))


def embed(options: Namespace) -> None:
    """Write a detector's embeddings and each member's scores as a NumPy archive."""
    from asd.detector.inspection import write_embeddings

    check_output(options.out, b"/path.npy")
    detector = shared.trained_detector_from(options)
    clips = shared.clips_from(options, detector)
    write_embeddings(options.out, detector, clips, options.machine, options.section)
    print(f"Wrote {len(clips)} clips to {options.out}")
