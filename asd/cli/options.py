"""Arguments that several commands share, and the objects that they stand for."""

import logging
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asd.errors import AsdError, can_train, missing_extra, needs_full_install

if TYPE_CHECKING:
    from asd.data import Clip
    from asd.detector import Detector
    from asd.detector.base_detector import BaseDetector
    from asd.recipes.execution import Execution
    from asd.recipes.recipe import Recipe

log = logging.getLogger(__name__)

OUR_ONNX = b"\x12\x03asd"
"""The producer's name, at the start of a model that asd has exported."""

Commands = Any
"""argparse's list of subcommands, whose type is private."""


def command(commands: Commands, run: Callable[[Namespace], int | None], name: str | None = None) -> ArgumentParser:
    """Add a command. Its function's docstring is its help, and the first line is its summary.

    Args:
        commands: argparse's list of subcommands.
        run: Takes the parsed options, and returns the exit status or None for success.
        name: The command's name. By default it is the function's.

    Returns:
        The command's parser.
    """
    summary = (run.__doc__ or "").splitlines()[0]
    parser = commands.add_parser(name or run.__name__, help=summary[0].lower() + summary[1:-1], description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def number(kind: type, low: float, high: float = 1e9) -> Callable[[str], Any]:
    """Make the type of a numeric argument.

    Args:
        kind: `int` or `float`.
        low: The lowest value that is accepted.
        high: The highest value that is accepted.

    Returns:
        A function that parses and checks the argument's text.
    """

    def parse(text: str) -> Any:
        with suppress(ValueError):
            if low <= (value := kind(text)) <= high:
                return value
        what = "a whole number" if kind is int else "a number"
        raise ArgumentTypeError(f"expected {what} from {low:g} to {high:.0f}, not '{text}'")

    return parse


positive = number(int, 1)


def add_seed(parser: ArgumentParser) -> None:
    """Add `--seed`.

    Args:
        parser: A command's parser.
    """
    parser.add_argument("--seed", type=number(int, 0, 2**32 - 1), default=0)


def add_detector(parser: ArgumentParser, exported: bool = False) -> None:
    """Add the detector's folder, `--machine`, `--section` and `--device`.

    Args:
        parser: A command's parser.
        exported: Whether the help also offers an exported model, which `detector_from` opens.
    """
    summary = "a folder that `asd train` wrote" + ", or an .onnx file that `asd export` wrote" * exported
    parser.add_argument("detector", type=Path, metavar="DETECTOR", help=summary)
    add_unit(parser)
    add_device(parser)


def add_device(parser: ArgumentParser) -> None:
    """Add `--device`.

    Args:
        parser: A command's parser.
    """
    summary = "where the networks run: cpu, cuda, cuda:N or mps (default: a GPU if one works)"
    parser.add_argument("--device", default="auto", help=summary)


def add_unit(parser: ArgumentParser) -> None:
    """Add `--machine` and `--section`.

    Args:
        parser: A command's parser.
    """
    parser.add_argument("--machine", help="needed if the detector holds several and the audio's layout does not say")
    parser.add_argument("--section", help="likewise")


def add_data(parser: ArgumentParser, name: str = "DATA") -> None:
    """Add the positional argument for one or more folders, manifests or audio files.

    Args:
        parser: A command's parser.
        name: What the help calls the argument.
    """
    parser.add_argument("data", type=Path, nargs="+", metavar=name, help="folders, CSV manifests or audio files")


def add_rate(parser: ArgumentParser, default: float | None = 0.05) -> None:
    """Add `--false-alarm-rate`.

    Args:
        parser: A command's parser.
        default: The value when the option is not given.
    """
    summary = "the share of normal recordings that may be flagged" + (f" (default: {default})" if default else "")
    parser.add_argument("--false-alarm-rate", type=float, default=default, metavar="RATE", help=summary)


def noise_from(options: Namespace) -> dict[str, int | None]:
    """Turn `--noise-channel` into a change of the recipe.

    Args:
        options: A command's `noise_channel`.

    Returns:
        The change, or nothing if the option was not given.
    """
    if (text := options.noise_channel) is None:
        return {}
    if text != "none" and not text.isdecimal():
        raise AsdError(f"--noise-channel takes a channel from 0, or none, not '{text}'")
    return {"noise_channel": None if text == "none" else int(text)}


def add_training(parser: ArgumentParser) -> None:
    """Add `--machine`, `--channel`, `--work`, and the options that `recipe_from` and `execution_from` read.

    Args:
        parser: A command's parser.
    """
    parser.add_argument("--machine", help="use this machine only, or name recordings that have no machine")
    parser.add_argument(
        "--channel", type=int, help="the audio channel, from 0 (default: 0, unless another is far louder)"
    )
    summary = "a microphone far from the machine, whose sound is cancelled (default: 1 for DCASE 2026, else none)"
    parser.add_argument("--noise-channel", metavar="N|none", help=summary)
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
    """Parse the values of an option such as `--set`.

    Args:
        texts: Each has the form `KEY=VALUE`, where the value is YAML.

    Returns:
        The values by key.
    """
    from asd.settings import parse

    if bare := [text for text in texts if "=" not in text]:
        raise AsdError(f"expected KEY=VALUE, not '{bare[0]}'")
    return {key.strip(): parse(value, key) for key, _, value in (text.partition("=") for text in texts)}


def recipe_from(options: Namespace, name: str, changes: dict[str, Any] | None = None) -> "Recipe":
    """Load a recipe with the changes that the options ask for.

    Args:
        options: A command's `set`, `noise_channel`, `variant`, `quick` and `encoder`.
        name: A shipped recipe's name, or a YAML file.
        changes: More values by dotted name. They override those of `--set`.

    Returns:
        The recipe.
    """
    from asd.recipes.recipe import Recipe

    changes = assignments(options.set) | noise_from(options) | (changes or {})
    return Recipe.load(name, changes, options.variant, options.quick, options.encoder)


def execution_from(options: Namespace) -> "Execution":
    """Collect the options that say where and how fits run.

    Args:
        options: A command's `jobs`, `cluster`, `cluster_set`, `track`, `device` and `refit`.

    Returns:
        Those settings.
    """
    from asd.recipes.execution import Execution

    return Execution(
        options.jobs, options.cluster, assignments(options.cluster_set), options.track, options.device, options.refit
    )


def detector_from(options: Namespace) -> "BaseDetector":
    """Load the detector or the exported model that a command names, and warn if it is a quick trial.

    Args:
        options: A command's `detector` and `device`.

    Returns:
        A `Detector`, or for an `.onnx` file an `ExportedDetector`, which imports no torch.
    """
    if not _is_exported(options.detector):
        return trained_detector_from(options)
    try:
        from asd.deploy.runtime import ExportedDetector
    except ModuleNotFoundError:
        raise missing_extra(f"{options.detector}: running an exported model", "export") from None
    if options.device not in ("auto", "cpu"):
        log.warning("An exported model runs on the CPU, so --device %s has no effect.", options.device)
    detector = ExportedDetector.load(options.detector)
    _warn_of_trial(detector, options.detector)
    return detector


def trained_detector_from(options: Namespace) -> "Detector":
    """Do as `detector_from`, for a command that needs more than verdicts. An exported model is refused.

    Args:
        options: A command's `detector` and `device`.

    Returns:
        The detector.
    """
    path = options.detector
    if _is_exported(path):
        raise AsdError(
            f"{path}: this command needs the detector's folder; an exported model works only with `asd score`, "
            "`monitor` and `serve`"
        )
    if not can_train():
        raise (
            needs_full_install(f"{path}: opening a detector's folder")
            if path.exists()
            else AsdError(f"{path}: no such file")
        )
    from asd.detector import Detector

    detector = Detector.load(path, options.device)
    _warn_of_trial(detector, path)
    return detector


def _is_exported(path: Path) -> bool:
    """In the small install, any file can only be meant as a model."""
    if path.suffix.lower() == ".onnx":
        return not path.is_dir()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return not can_train() or OUR_ONNX in file.read(16)


def _warn_of_trial(detector: "BaseDetector", path: Path) -> None:
    if detector.recipe.get("quick"):
        log.warning("%s is a quick trial; its scores say little about the recipe.", path)


def clips_from(options: Namespace, detector: "BaseDetector") -> "list[Clip]":
    """List the clips that a command names.

    Args:
        options: A command's `data`, `machine` and `section`.
        detector: What will score them.

    Returns:
        The clips. If some belong to the given machine or section, those of other ones are left out.
    """
    from asd.clips import read_clips

    return detector.own_clips(read_clips(options.data), options.machine, options.section)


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
