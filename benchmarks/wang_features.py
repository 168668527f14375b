"""Wang's backbones and ensemble on a labelled manifest of precomputed features, such as those of DCASE 2020.

    python benchmarks/wang_features.py MANIFEST [--machine M]... [--work DIR] [--jobs N] [--quick] [NAME...]

For a backbone it prints the mean AUC / pAUC of its section classifier by its own score, the log-odds, and by cosine
distance, trained and untrained. For `faithful` or `compact` it prints those of the ensemble and its detectors, and what
its fits cost.
"""

import argparse
import tempfile
from pathlib import Path

from common import UNWATCHED, outcomes_of, record, scores_of
from learning import BACKBONES, systems

from asd.clips import read_clips, read_training_clips
from asd.evaluation import evaluate
from asd.recipes.execution import Execution
from asd.recipes.jobs import CHECKPOINT
from asd.recipes.recipe import Recipe
from asd.recipes.training import carry_out, make_plan
from asd.recipes.tuning import tune

VARIANTS = {"faithful": None, "compact": "compact"}


def areas(plan, tested, execution):
    """The means over machines of their means over sections."""
    figures = evaluate(outcomes_of(scores_of(carry_out(plan, execution=execution), tested)), 2020)
    return {key: figures[key] for key in ("auc", "pauc")}


def backbone(name, training, tested, work, execution, quick):
    for line, (recipe, settings) in systems(f"classifier-{name}").items():
        plan = make_plan(training, Recipe.load(recipe, settings, quick=quick), work)
        yield line, areas(plan, tested, execution)


def cost(fit):
    start = min(path.stat().st_mtime for path in fit.folder.glob("*/*/config.yaml"))
    size = sum(path.stat().st_size for path in fit.folder.rglob("*") if path.is_file())
    return {"steps": fit.steps, "seconds": (fit.folder / CHECKPOINT).stat().st_mtime - start, "GB": size / 1e9}


def total(costs):
    return {"fits": len(costs)} | {key: sum(own[key] for own in costs) for key in costs[0]}


def ensemble(name, training, tested, work, execution, quick):
    recipe = Recipe.load("wang2022", UNWATCHED, VARIANTS[name], quick)
    plan = make_plan(training, recipe, work)
    plan.run(execution)
    yield "cost", total([cost(fit) for fit in plan.fits])
    yield from tune(recipe, [(training, tested)], work, execution=execution).figures.items()
    yield "the paper's weights", areas(plan, tested, execution)
    last = Recipe.load("wang2022-binary", UNWATCHED | {"scores.binary.last_epochs": 1}, VARIANTS[name], quick)
    yield "binary, last epoch alone", areas(make_plan(training, last, work), tested, execution)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("names", nargs="*", default=[*BACKBONES, *VARIANTS])
    parser.add_argument("--machine", action="append", help="by default every machine that has test clips")
    parser.add_argument("--work", type=Path, help="keep the fits here")
    parser.add_argument("--jobs", type=int, help="fits at a time")
    parser.add_argument("--quick", action="store_true", help="shrink the networks, to try the script")
    options = parser.parse_intermixed_args()
    tested = [c for c in read_clips(options.manifest) if c.testable and c.machine in (options.machine or [c.machine])]
    machines = {clip.machine for clip in tested}
    training = [clip for clip in read_training_clips(options.manifest) if clip.machine in machines]
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            measure, work = ensemble if name in VARIANTS else backbone, (options.work or Path(scratch)) / name
            for line, figures in measure(name, training, tested, work, Execution(options.jobs), options.quick):
                record(f"wang_features {name}, {line}", figures)
                print(name, line, *(f"{key} {value:.4g}" for key, value in figures.items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
