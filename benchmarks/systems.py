"""The papers' claims as ablations, and every recipe beside them, on one synthetic machine.

    python benchmarks/systems.py [--work DIR] [--seeds N] [NAME...]

The networks have their real architectures. Wang's members train for 12 epochs, and the others for their own number.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import peers
from common import auc_by, record, scores_of

import asd
from asd.clips import read_clips
from asd.evaluation import Outcome, evaluate
from asd.recipes.recipe import Recipe
from asd.synthetic import Size, generate

SIZE = Size(train=50, test=60, sections=2, seconds=2)
SEED = 7
SHORT = {"trainer.max_epochs": 12}
SYSTEMS = {
    "default": ("default", {}),
    "best": ("best", {}),
    "multiresolution": ("multiresolution", {}),
    "pyod": (None, {}),
    "acic": ("acic", {}),
    "acic without MEUS": ("acic", {"data.sampler": None}),
    "acic without RDT": ("acic", {"data.augmentation": None}),
    "acic without either": ("acic", {"data.sampler": None, "data.augmentation": None}),
    "acic, reference path": (Recipe.load("acic", variant="reference"), None),
    "baseline-ae": ("baseline-ae", {}),
    "baseline-ae-mahalanobis": ("baseline-ae-mahalanobis", {}),
    "wang2022-binary, last epoch": ("wang2022-binary", SHORT | {"scores.binary.last_epochs": 1}),
    **{
        f"wang2022{part}": (f"wang2022{part}", SHORT)
        for part in ("-binary", "-classifier", "-autoencoder", "-distance", "")
    },
}


def measure(name, data, work, seed):
    clips, (recipe, settings) = [clip for clip in read_clips(data) if clip.testable], SYSTEMS[name]
    with contextlib.redirect_stdout(sys.stderr):
        if recipe:
            scores = scores_of(asd.train(data, recipe=recipe, settings=settings, work=work, seed=seed), clips)
        else:
            scores = peers.score(peers.train(data), clips)
    outcomes = [Outcome(*clip.unit, clip.domain, clip.label == "anomaly", score) for clip, score in scores.items()]
    return {"official": evaluate(outcomes)["official"], **auc_by(scores, "strength")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--work", type=Path, help="keep the fits here")
    parser.add_argument("--seeds", type=int, default=1, help="of the fits; several give a mean and a deviation")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = generate(Path(scratch) / "data", SIZE, SEED, ["impulsive"])
        for name in options.names:
            runs = [measure(name, data, options.work or Path(scratch) / "fits", seed) for seed in range(options.seeds)]
            figures = {key: [run[key] for run in runs] for key in runs[0]}
            record(f"systems {name}", figures)
            cells = [
                f"{key} {100 * fmean(values):.1f}" + (f" ± {100 * stdev(values):.1f}" if len(values) > 1 else "")
                for key, values in figures.items()
            ]
            print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
