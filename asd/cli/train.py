"""The command `asd train`."""

import math
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import summaries, tables

if TYPE_CHECKING:
    from asd.recipes.fits import Fit
    from asd.recipes.plan import Plan


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, train)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the detector's folder")
    parser.add_argument("--recipe", default="default", metavar="NAME|FILE", help="see `asd recipes`")
    shared.add_rate(parser)
    shared.add_seed(parser)
    parser.add_argument("--dry-run", action="store_true", help="list the fits with their disk space and time, and stop")
    shared.add_training(parser)


def train(options: Namespace) -> None:
    """Learn the normal sound of each machine and section, and save a detector."""
    from asd.clips import read_training_clips
    from asd.recipes import training

    recipe, work = shared.recipe_from(options, options.recipe), options.work or training.work_beside(options.out)
    if options.dry_run:
        clips = read_training_clips(options.data, options.machine)
        plan = training.make_plan(clips, recipe, work, options.seed, options.channel)
        plan.check_portable()
        _print_plan(plan, options)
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


def _print_plan(plan: "Plan", options: Namespace) -> None:
    if not plan.fits:
        print("This recipe trains no network here, so there are no fits to do.")
        return
    from asd.recipes.timing import training_seconds

    device = shared.execution_from(options).local_device
    seconds, missing = training_seconds(plan.fits, device), sum(not fit.done for fit in plan.fits)
    total = None if None in seconds else sum(own or 0 for own in seconds)

    def cells(fits: "list[Fit]") -> list[object]:
        steps, weights, size = (sum(getattr(fit, key) or 0 for fit in fits) for key in ("steps", "weights", "bytes"))
        return [steps, f"{weights / 1e6:.1f} M", _size(size)]

    rows = [
        [fit.name, len(fit.data.examples.windows), fit.config.epochs, *cells([fit]), _duration(own)]
        for fit, own in zip(plan.fits, seconds, strict=True)
    ]
    rows.append(["total", "", "", *cells(plan.fits), _duration(total)])
    print(tables.table(["fit", "clips", "epochs", "steps", "weights", "disk", "time to go"], rows), end="\n\n")
    print(
        f"{missing} of {len(plan.fits)} fits to do; they need up to {_size(plan.bytes_needed())} while they run, "
        f"and {_size(plan.bytes_free())} are free."
    )
    if missing:
        print(f"Times are scaled up from a few steps on this {device.type.upper()} device, without validation.")


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def _duration(seconds: float | None) -> str:
    if not seconds:
        return "unknown" if seconds is None else "done"
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
