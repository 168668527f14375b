"""The command `asd demo`."""

import logging
import tempfile
from argparse import Namespace
from pathlib import Path

from asd.cli import options as shared
from asd.cli.evaluate import evaluate_detector
from asd.errors import AsdError

log = logging.getLogger(__name__)


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, demo)
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the recordings and the detector in a new folder")
    parser.add_argument("--size", choices=["small", "medium", "full"], default="small", help="full is DCASE's size")
    parser.add_argument("--microphones", type=int, choices=[1, 2], default=1, help="2 adds a far one, as in DCASE 2026")
    shared.add_seed(parser)


def demo(options: Namespace) -> None:
    """Make synthetic machines, train, score and print the result."""
    import asd
    from asd.synthetic.dataset import SIZES, generate

    if options.out and options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        raise AsdError(f"{options.out}: it is not empty, so it is left alone; choose a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        log.info(
            "Making three synthetic machines, learning their normal sound, and scoring clips with and without faults."
        )
        data = generate(folder / "data", SIZES[options.size], options.seed, microphones=options.microphones)
        detector = asd.train(data, folder / "detector")
        print("Synthetic data; half of the faults are faint on purpose.\n")
        evaluate_detector(detector, Namespace(data=[data], machine=None, section=None, year=None, json=None))
