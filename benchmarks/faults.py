"""The AUC of each kind of synthetic fault, and the false alarms under harmless changes.

    python benchmarks/faults.py [--recipe NAME]... [--seed N]...

Each seed gives three new machines, with 100 training clips of 10 s each, of which ten have the rare speed.
"""

import argparse
import contextlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from common import auc_by, record

import asd
from asd.clips import read_clips
from asd.synthetic import MACHINES, Condition, Machine, Size, generate

SIZE = Size(train=100, test=100, sections=1, seconds=10)
UNHEARD = {"a known speed before a background that it was never heard with": Condition("mid", "shop")}


def measure(recipe, data, seed):
    with contextlib.redirect_stdout(sys.stderr):
        detector = asd.train(data, recipe=recipe)
    clips = [clip for clip in read_clips(data) if clip.testable]
    verdicts = dict(zip(clips, detector.score_clips(clips), strict=True))
    aucs = auc_by({clip: verdict.score for clip, verdict in verdicts.items()}, "fault", "strength")
    figures = {f"AUC, {name}": auc for name, auc in aucs.items()}
    for name, domain in ("the usual conditions", "source"), ("the speed of ten clips", "target"):
        normal = [verdicts[clip].anomalous for clip in clips if (clip.label, clip.domain) == ("normal", domain)]
        figures[f"false alarms, {name}"] = fmean(normal)
    rng = np.random.default_rng(seed)
    for name, condition in UNHEARD.items():
        sounds = [
            (kind, Machine(kind, 0, seed).record(rng, condition=condition)) for kind in MACHINES for _ in range(20)
        ]
        figures[f"false alarms, {name}"] = fmean(
            detector.score(s, SIZE.rate, machine=kind).anomalous for kind, s in sounds
        )
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--recipe", action="append")
    parser.add_argument("--seed", action="append", type=int)
    options = parser.parse_args()
    results = defaultdict(list)
    for seed in options.seed or [101, 102, 103]:
        with tempfile.TemporaryDirectory() as scratch:
            data = generate(Path(scratch), SIZE, seed)
            for recipe in options.recipe or ["default"]:
                results[recipe].append(measure(recipe, data, seed))
    for recipe, runs in results.items():
        means = {name: fmean(run[name] for run in runs) for name in runs[0]}
        record(f"faults {recipe}", means)
        print(*(f"{recipe} | {name} | {100 * value:.1f}" for name, value in means.items()), sep="\n")


if __name__ == "__main__":
    main()
