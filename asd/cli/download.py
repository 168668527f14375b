"""The command `asd download`."""

from argparse import Namespace
from pathlib import Path

from asd.cli import options as shared


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, download)
    parser.add_argument("dataset", metavar="SET", help="dcase2020 to dcase2026, or mimii")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: data/SET")
    parser.add_argument("--machine", action="append", default=[], help="this machine only; may be repeated")
    parser.add_argument(
        "--part", action="append", choices=["development", "additional", "evaluation"], help="default: all"
    )
    parser.add_argument("--server", default="https://zenodo.org", metavar="URL", help="a mirror of Zenodo")


def download(options: Namespace) -> None:
    """Fetch a DCASE Task 2 data set or MIMII from Zenodo."""
    from asd.data import download as zenodo

    out = options.out or Path("data") / options.dataset
    zenodo.download(options.dataset, out, options.machine, options.part or zenodo.PARTS, options.server)
    print(f"{options.dataset} is in {out}")
