"""The papers' claims as ablations, and every recipe beside them, on one synthetic machine.

    python benchmarks/systems.py [--work DIR] [NAME...]

The networks have their real architectures. Wang's members train for 12 epochs, and the others for their own number.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import peers
from common import auc_by, record, scores_of

import asd
from asd.clips import read_clips
from asd.evaluation import Outcome, evaluate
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
    "acic through audiomentations": ("acic", {"data.augmentation": {"class_path": "asd.training.RDT"}}),
    "baseline-ae": ("baseline-ae", {}),
    "baseline-ae-mahalanobis": ("baseline-ae-mahalanobis", {}),
    "wang2022-binary, last epoch": ("wang2022-binary", SHORT | {"scores.binary.last_epochs": 1}),
    **{
        f"wang2022{part}": (f"wang2022{part}", SHORT)
        for part in ("-binary", "-classifier", "-autoencoder", "-distance", "")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--work", type=Path, help="keep the fits here")
    parser.add_argument("--seed", type=int, default=0, help="of the fits")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = generate(Path(scratch) / "data", SIZE, SEED, ["impulsive"])
        clips = [clip for clip in read_clips(data) if clip.testable]
        for name in options.names:
            recipe, settings = SYSTEMS[name]
            with contextlib.redirect_stdout(sys.stderr):
                work = options.work or Path(scratch) / "fits"
                if recipe:
                    scores = scores_of(
                        asd.train(data, recipe=recipe, settings=settings, work=work, seed=options.seed), clips
                    )
                else:
                    scores = peers.score(peers.train(data), clips)
            outcomes = [
                Outcome(*clip.unit, clip.domain, clip.label == "anomaly", score) for clip, score in scores.items()
            ]
            figures = {"official": evaluate(outcomes)["official"], **auc_by(scores, "strength")}
            record(f"systems {name}", figures)
            print(name, *(f"| {key} {100 * value:.1f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
