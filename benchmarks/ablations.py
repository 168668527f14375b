"""The claims of Zhou and Long 2023 as ablations, on one synthetic machine of full size with imbalanced attributes.

    python benchmarks/ablations.py [--work DIR] [--seeds N] [NAME...]

It prints the official score, and the AUC on plain and on faint faults, with the standard error over the seeds.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from common import UNTRAINED, UNWATCHED, auc_by, outcomes_of, record, scores_of
from scipy.stats import sem

import asd
from asd.clips import read_clips
from asd.evaluation import evaluate
from asd.synthetic import Size, generate

SIZE = Size(train=1000, test=192, sections=1, seconds=1)
SEED = 7
NO_MEUS, NO_RDT = {"data.sampler": None}, {"data.augmentation": None}
SYSTEMS = {
    "acic": ("acic", {}),
    "fast": ("acic", {"data.augmentation": {"class_path": "asd.training.FastRDT"}}),
    "no-meus": ("acic", NO_MEUS),
    "no-rdt": ("acic", NO_RDT),
    "neither": ("acic", NO_MEUS | NO_RDT),
    "untrained": ("acic", NO_MEUS | NO_RDT | UNTRAINED),
    "autoencoder": ("baseline-ae", {}),
    "ensemble": ("acic-ensemble", {}),
}


def measure(name, data, work, seed):
    clips, (recipe, settings) = [clip for clip in read_clips(data) if clip.testable], SYSTEMS[name]
    detector = asd.train(data, recipe=recipe, settings=UNWATCHED | settings, work=work, seed=seed, report=False)
    scores = scores_of(detector, clips)
    return {"official": evaluate(outcomes_of(scores))["official"], **auc_by(scores, "strength")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--work", type=Path, help="keep the data and the fits here")
    parser.add_argument("--seeds", type=int, default=1, help="of the fits")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        data = work / "data" if (work / "data").exists() else generate(work / "data", SIZE, SEED, ["tonal"])
        for name in options.names:
            runs = [measure(name, data, work / "fits", seed) for seed in range(options.seeds)]
            figures = {key: [run[key] for run in runs] for key in runs[0]}
            record(f"ablations {name}", figures)
            cells = [
                f"{key} {100 * fmean(values):.1f}" + (f" ± {100 * sem(values):.1f}" if len(values) > 1 else "")
                for key, values in figures.items()
            ]
            print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
