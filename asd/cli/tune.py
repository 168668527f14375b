"""The command `asd tune`."""

from argparse import Namespace
from pathlib import Path

from asd.cli import options as shared
from asd.cli import tables
from asd.files import check_output, write_text

_TUNED = "# Written by asd tune"


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, tune)
    shared.add_data(parser)
    parser.add_argument("--recipe", required=True, metavar="NAME|FILE", help="one that ends in a weighted mean")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.yaml", help="the tuned recipe")
    parser.add_argument("--choose", action="store_true", help="choose one member per machine instead of weights")
    parser.add_argument("--global", dest="shared", action="store_true", help="one set of weights for all machines")
    parser.add_argument(
        "--steps", type=shared.positive, default=10, metavar="N", help="weights move by 1/N (default: 10)"
    )
    parser.add_argument("--folds", type=int, default=5, metavar="K", help="for data without a split (default: 5)")
    shared.add_seed(parser)
    shared.add_training(parser)


def tune(options: Namespace) -> None:
    """Search a recipe's fusion weights on labelled data, and write the tuned recipe."""
    import yaml

    from asd.recipes import tuning
    from asd.recipes.training import work_beside

    check_output(options.out, _TUNED.encode())
    work = options.work or work_beside(options.out.with_suffix(""))
    result = tuning.tune(
        shared.recipe_from(options, options.recipe),
        shared.folds_from(options),
        work,
        1 if options.choose else options.steps,
        options.seed,
        options.channel,
        shared.execution_from(options),
        options.shared,
    )
    write_text(options.out, f"{_TUNED}\n{yaml.safe_dump(result.recipe, sort_keys=False)}")
    names = list(next(iter(result.weights.values())))
    print(tables.table(["machine", *names], [[machine, *own.values()] for machine, own in result.weights.items()]))
    rows = [[name, *map(tables.percent, own.values())] for name, own in result.figures.items()]
    print("\n" + tables.table(["score", "official", "AUC", "pAUC"], rows))
    official = {name: 100 * own["official"] for name, own in result.figures.items()}
    print(f"\nOfficial score with equal weights: {official[tuning.EQUAL]:.2f}")
    print(f"Tuned, on the clips that chose the weights: {official[tuning.TUNED]:.2f}")
    print(f"Cross-validated: {official[tuning.CROSS_VALIDATED]:.2f}")
    print(f"\nWrote {options.out}. Train it with --work {work} to reuse the fits.")
