#!/usr/bin/env python
"""PyOD's audio detector behind asd's `train` and `score` commands, so that the same scripts can measure it.

python benchmarks/peers.py train DATA --out DIR
python benchmarks/peers.py score DIR DATA --out FILE.csv
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import joblib
from pyod.models.embedding import EmbeddingOD

from asd.clips import read_clips, read_training_clips


def by_unit(clips):
    units = defaultdict(list)
    for clip in clips:
        units[clip.unit].append(clip)
    return units.items()


def paths(clips):
    return [str(clip.path) for clip in clips]


def train(data):
    return {
        unit: EmbeddingOD.for_audio(contamination=0.05).fit(paths(own))
        for unit, own in by_unit(read_training_clips(data))
    }


def score(models, clips):
    return {
        clip: float(value)
        for unit, own in by_unit(clips)
        for clip, value in zip(own, models[unit].decision_function(paths(own)), strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["train", "score"])
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    if options.command == "train":
        joblib.dump(train(options.inputs), options.out)
        return
    models = joblib.load(options.inputs[0])
    with options.out.open("w", newline="") as file:
        scores = score(models, read_clips(options.inputs[1:]))
        rows = [(clip.path, value, int(value > models[clip.unit].threshold_)) for clip, value in scores.items()]
        csv.writer(file).writerows([("path", "score", "anomalous"), *rows])


if __name__ == "__main__":
    main()
