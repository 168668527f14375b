"""Arguments that several commands share, and the objects that they stand for."""

import logging
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asd.errors import AsdError

if TYPE_CHECKING:
    from asd.data import Clip
    from asd.detector import Detector
    from asd.recipes.execution import Execution
    from asd.recipes.recipe import Recipe

log = logging.getLogger(__name__)

Commands = Any
"""argparse's list of subcommands, whose type is private."""


def command(commands: Commands, run: Callable[[Namespace], int | None], name: str | None = None) -> ArgumentParser:
    """A command named after its function, with the docstring's first line as its summary."""
    summary = (run.__doc__ or "").splitlines()[0]
    parser = commands.add_parser(name or run.__name__, help=summary[0].lower() + summary[1:-1], description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def number(kind: type, low: float, high: float = 1e9) -> Callable[[str], Any]:
    """An argument's type: an `int` or a `float` within limits."""

    def parse(text: str) -> Any:
        with suppress(ValueError):
            if low <= (value := kind(text)) <= high:
                return value
        what = "a whole number" if kind is int else "a number"
        raise ArgumentTypeError(f"expected {what} from {low:g} to {high:.0f}, not '{text}'")

    return parse


positive = number(int, 1)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=number(int, 0, 2**32 - 1), default=0)


def add_detector(parser: ArgumentParser) -> None:
    parser.add_argument("detector", type=Path, metavar="DETECTOR", help="a folder that `asd train` wrote")
    add_unit(parser)
    add_device(parser)


def add_device(parser: ArgumentParser) -> None:
    """Add `--device` to a command's `parser`."""
    summary = "where the networks run: cpu, cuda, cuda:N or mps (default: a GPU if one works)"
    parser.add_argument("--device", default="auto", help=summary)


def add_unit(parser: ArgumentParser) -> None:
    parser.add_argument("--machine", help="needed if the detector holds several and the audio's layout does not say")
    parser.add_argument("--section", help="likewise")


def add_data(parser: ArgumentParser, name: str = "DATA") -> None:
    parser.add_argument("data", type=Path, nargs="+", metavar=name, help="folders, CSV manifests or audio files")


def add_rate(parser: ArgumentParser, default: float | None = 0.05) -> None:
    summary = "the share of normal recordings that may be flagged" + (f" (default: {default})" if default else "")
    parser.add_argument("--false-alarm-rate", type=float, default=default, metavar="RATE", help=summary)


def add_training(parser: ArgumentParser) -> None:
    """What `recipe_from` and `execution_from` read."""
    parser.add_argument("--machine", help="use this machine only, or name recordings that have no machine")
    parser.add_argument(
        "--channel", type=int, help="the audio channel, from 0 (default: 0, unless another is far louder)"
    )
    add_device(parser)
    group = parser.add_argument_group("changing the recipe")
    group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as trainer.max_epochs=20")
    group.add_argument("--variant", action="append", help="one of the recipe's variants; may be repeated")
    group.add_argument("--encoder", metavar="NAME", help="a pre-trained model's Hugging Face name or folder")
    group.add_argument("--quick", action="store_true", help="a trial with shrunken networks and few epochs")
    group = parser.add_argument_group("running its fits")
    group.add_argument("--work", type=Path, metavar="DIR", help="where fits are kept and reused (default: OUT.fits)")
    group.add_argument("--refit", action="store_true", help="run the fits again even if they are found finished")
    group.add_argument("--jobs", type=positive, metavar="N", help="fits at a time (default: one per GPU)")
    group.add_argument("--cluster", choices=["slurm", "local"], help="submit the fits through submitit")
    group.add_argument("--cluster-set", action="append", default=[], metavar="KEY=VALUE", help="a submitit parameter")
    group.add_argument("--track", action="append", default=[], choices=["tensorboard", "wandb", "wandb-online"])


def assignments(texts: Sequence[str]) -> dict[str, Any]:
    from asd.settings import parse

    if bare := [text for text in texts if "=" not in text]:
        raise AsdError(f"expected KEY=VALUE, not '{bare[0]}'")
    return {key.strip(): parse(value, key) for key, _, value in (text.partition("=") for text in texts)}


def recipe_from(options: Namespace, name: str, changes: dict[str, Any] | None = None) -> "Recipe":
    from asd.recipes.recipe import Recipe

    return Recipe.load(
        name, assignments(options.set) | (changes or {}), options.variant, options.quick, options.encoder
    )


def execution_from(options: Namespace) -> "Execution":
    from asd.recipes.execution import Execution

    return Execution(
        options.jobs, options.cluster, assignments(options.cluster_set), options.track, options.device, options.refit
    )


def detector_from(options: Namespace) -> "Detector":
    from asd.detector import Detector

    detector = Detector.load(options.detector, options.device)
    if detector.recipe.get("quick"):
        log.warning("%s is a quick trial; its scores say little about the recipe.", options.detector)
    return detector


def clips_from(options: Namespace) -> "list[Clip]":
    """Where the data holds several machines or sections, the options pick among them; otherwise they name it."""
    from asd.clips import narrow, read_clips

    return narrow(read_clips(options.data), options.machine, options.section)


def folds_from(options: Namespace) -> "list[tuple[list[Clip], list[Clip]]]":
    """Split the labelled data.

    Args:
        options: A command's `data`, `machine` and `folds`.

    Returns:
        The training and the test clips of each fold. Data with a split of its own has one fold.
    """
    from asd.clips import labelled_test_clips, read_clips, read_training_clips
    from asd.data.splits import cross_validate

    training = read_training_clips(options.data, options.machine)
    return list(cross_validate(training, labelled_test_clips(read_clips(options.data, options.machine)), options.folds))
