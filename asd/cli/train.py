"""The command `asd train`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import summaries, tables

if TYPE_CHECKING:
    from asd.recipes.plan import Plan


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, train)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the detector's folder")
    parser.add_argument("--recipe", default="default", metavar="NAME|FILE", help="see `asd recipes`")
    shared.add_rate(parser)
    shared.add_seed(parser)
    parser.add_argument("--dry-run", action="store_true", help="list the fits and their disk space, and stop")
    shared.add_training(parser)


def train(options: Namespace) -> None:
    """Learn the normal sound of each machine and section, and save a detector."""
    from asd.clips import read_training_clips
    from asd.recipes import training

    recipe, work = shared.recipe_from(options, options.recipe), options.work or training.work_beside(options.out)
    if options.dry_run:
        clips = read_training_clips(options.data, options.machine)
        _print_plan(training.make_plan(clips, recipe, work, options.seed, options.channel))
        return
    detector = training.train(
        options.data,
        options.out,
        recipe=recipe,
        machine=options.machine,
        false_alarm_rate=options.false_alarm_rate,
        channel=options.channel,
        seed=options.seed,
        work=work,
        report=False,  # it is printed below
        execution=shared.execution_from(options),
    )
    print(summaries.saved(detector, options.out))


def _print_plan(plan: "Plan") -> None:
    rows = [
        [
            fit.name,
            len(fit.data.examples.windows),
            fit.config.epochs,
            f"{fit.weights / 1e6:.1f} M",
            f"{fit.bytes / 1e9:.2f} GB",
            "done" if fit.done else "to do",
        ]
        for fit in plan.fits
    ]
    if rows:
        print(tables.table(["fit", "clips", "epochs", "weights", "disk", "state"], rows), end="\n\n")
    missing = sum(not fit.done for fit in plan.fits)
    print(
        f"{missing} of {len(rows)} fits to do; they need {plan.bytes_needed() / 1e9:.1f} GB, "
        f"and {plan.bytes_free() / 1e9:.1f} GB are free."
    )
