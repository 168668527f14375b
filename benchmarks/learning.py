"""Does each backbone learn under each task? The shipped configs on synthetic machines of full size.

    python benchmarks/learning.py [--work DIR] [--jobs N] [--sections N | --others] [--set KEY=VALUE]... [NAME...]

The data has three machines of three sections each, so that a binary classifier has negatives of both kinds. Sections
of the tonal machine are scored. It prints the AUC on plain and on faint faults, by the task's own score and by
distance, trained and untrained.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from common import UNTRAINED, UNWATCHED, auc_by, record, scores_of

from asd.cli.options import assignments
from asd.clips import read_clips, read_training_clips
from asd.data import Unit
from asd.recipes.execution import Execution
from asd.recipes.plan import TrainedLeaf
from asd.recipes.recipe import Recipe
from asd.recipes.training import carry_out, make_plan
from asd.synthetic import Size, generate

SIZE = Size(train=1000, test=96, sections=3, seconds=1)
SEED = 1
BACKBONES = ["tdnn", "fcnn", "resnet34", "conformer"]
NAMES = ["default", "best", *(f"{task}-{backbone}" for backbone in BACKBONES for task in ("classifier", "binary"))]


def systems(name):
    """The recipe and settings of each line that is printed for a name."""
    if "-" not in name:
        return {name: (name, {})}
    task = name.split("-")[0]
    own = UNWATCHED | {f"scores.{task}.members": [name], f"members.{name}.model.encoder": None}
    cosine = {f"scores.{task}.scorer": {"class_path": "asd.scorers.Cosine"}, f"scores.{task}.last_epochs": 1}
    lines = {"own score": own, "cosine": own | cosine}
    lines["cosine, untrained"] = own | cosine | UNTRAINED
    if task == "binary":
        lines["own score, last epoch alone"] = own | {"scores.binary.last_epochs": 1}
    return {f"{name}, {key}": (f"wang2022-{task}", settings) for key, settings in lines.items()}


def train(data, scored, recipe, work, jobs):
    """Run only the fits that the scored sections need."""
    plan = make_plan(read_training_clips(data), recipe, work)
    needed = {leaf.fit for unit in scored for leaf in plan.trees[unit].leaves() if isinstance(leaf, TrainedLeaf)}
    windows, fits = {unit: plan.windows[unit] for unit in scored}, [fit for fit in plan.fits if fit in needed]
    return carry_out(replace(plan, windows=windows, fits=fits), execution=Execution(jobs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--work", type=Path, help="keep the data and the fits here")
    parser.add_argument("--jobs", type=int, help="fits at a time")
    parser.add_argument("--sections", type=int, default=2, choices=(1, 2, 3), help="how many are scored (default: 2)")
    parser.add_argument("--others", action="store_true", help="score three other sections, one of each machine")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    scored = [Unit("tonal", f"{number:02d}") for number in range(options.sections)]
    if options.others:
        scored = [Unit("tonal", "02"), Unit("impulsive", "00"), Unit("broadband", "00")]
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        data = work / "data" if (work / "data").exists() else generate(work / "data", SIZE, SEED)
        clips = [clip for clip in read_clips(data) if clip.testable and clip.unit in scored]
        for name in options.names:
            for line, (recipe, settings) in systems(name).items():
                changed = Recipe.load(recipe, assignments(options.set) | settings)
                scores = scores_of(train(data, scored, changed, work / "fits", options.jobs), clips)
                figures, kinds = auc_by(scores, "strength"), auc_by(scores, "strength", "fault")
                record(f"learning {line}{', others' * options.others}", figures | kinds)
                cells = [f"{key} {100 * auc:.1f}" for key, auc in figures.items()]
                plain = ", ".join(f"{key[6:]} {100 * auc:.0f}" for key, auc in kinds.items() if key.startswith("plain"))
                print(line, *cells, plain, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
