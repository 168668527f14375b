"""A real drone buried in real steady sounds, of which training and test clips get different halves.

    python benchmarks/buried.py DRONE_MANIFEST SOUNDS [--decibels DB] [--microphones 2] [--work DIR] [RECIPE...]

It prints each recipe's AUC, trained and untrained. Every clip has the same loudness. With two microphones, the room
between them is simulated, and the far one's sound is cancelled.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import UNTRAINED, record, scores_of
from sklearn.metrics import roc_auc_score

import asd
from asd.audio import open_file
from asd.clips import read_clips
from asd.synthetic.microphones import two_microphones

RATE = 16000


def samples_of(path):
    return np.concatenate(list(open_file(path).blocks(rate=RATE)))


def bury(manifest, sounds, decibels, microphones, folder):
    rng, sounds = np.random.default_rng(0), [samples_of(path) for path in sorted(sounds.iterdir())]
    with manifest.open(newline="") as file:
        rows = list(csv.DictReader(file))
    folder.mkdir(parents=True, exist_ok=True)
    for number, row in enumerate(rows):
        drone = samples_of(manifest.parent / row["path"])
        half = np.array_split(sounds[rng.integers(len(sounds))], 2)[row["split"] == "test"]
        noise = np.resize(np.roll(half, rng.integers(len(half))), len(drone))
        drone, noise = drone / drone.std(), noise / noise.std() * 10 ** (decibels / 20)
        mixed = two_microphones(drone, noise, RATE) if microphones == 2 else drone + noise
        row["path"] = f"{number}.wav"
        soundfile.write(folder / row["path"], 0.01 * mixed / mixed.std(), RATE, "FLOAT")
    with (folder / "clips.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "clips.csv"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("sounds", type=Path)
    parser.add_argument("recipes", nargs="*", default=["default", "best", "baseline-ae", "acic"])
    parser.add_argument("--decibels", type=float, default=8, help="the sounds' level against the drone")
    parser.add_argument("--microphones", type=int, choices=[1, 2], default=1)
    parser.add_argument("--work", type=Path, help="keep the data and the fits here")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        data = bury(options.manifest, options.sounds, options.decibels, options.microphones, work / "data")
        clips = [clip for clip in read_clips(data) if clip.testable]
        for recipe in options.recipes:
            states = {"": {}} if recipe == "default" else {"": {}, ", untrained": UNTRAINED}
            if options.microphones == 2:
                states = {", near microphone alone": {"noise_channel": None}, ", cancelled": {"noise_channel": 1}}
            for state, settings in states.items():
                scores = scores_of(asd.train(data, recipe=recipe, settings=settings, work=work / "fits"), clips)
                auc = roc_auc_score([clip.label == "anomaly" for clip in scores], list(scores.values()))
                record(f"buried {recipe}{state}", auc)
                print(f"{recipe}{state} | {100 * auc:.1f}", flush=True)


if __name__ == "__main__":
    main()
