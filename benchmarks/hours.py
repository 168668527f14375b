"""The default's verdicts on hours of synthetic sound: normal, with one faulty window, and faulty throughout.

    python benchmarks/hours.py

Each of six machines has 30 training clips of 10 s, and two hours of test sound in six takes each.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import soundfile
import torch
from common import record

import asd
from asd.audio import open_array
from asd.synthetic import MACHINES, Fault, Machine

RATE, SEEDS, HOURS = 16000, (201, 202), 2


def window_scores(section, samples):
    windows = torch.tensor(np.stack([window for _, window in section.audio.windows(open_array(samples, RATE), RATE)]))
    return [row for batch in windows.split(8) for row in section.score_windows(batch)[0].tolist()]


def is_flagged(section, scores):
    return section.verdict(scores, 0, 10).anomalous


def measure(machine, rng, flags):
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(30):
            soundfile.write(Path(scratch, f"{number}.wav"), machine.record(rng), RATE)
        section = asd.train(scratch).profile()
    for _ in range(HOURS):
        hour = [score for _ in range(6) for score in window_scores(section, machine.record(rng, 600))]
        flags["normal hours"].append(is_flagged(section, hour))
        for kind in machine.faults:
            faulty = [window_scores(section, machine.record(rng, fault=Fault(kind)))[0] for _ in range(5)]
            flags["plain faults, as clips of 10 s"] += [is_flagged(section, [score]) for score in faulty]
            lasting = np.resize(faulty, np.shape(hour)).tolist()
            flags["plain faults that last the hour (five clips in turn)"].append(is_flagged(section, lasting))
            if not is_flagged(section, hour):
                flags["plain faults in one window of an hour"] += [is_flagged(section, [*hour, s]) for s in faulty]


if __name__ == "__main__":
    flags = defaultdict(list)
    for seed in SEEDS:
        for kind in MACHINES:
            measure(Machine(kind, 0, seed), np.random.default_rng([seed, list(MACHINES).index(kind)]), flags)
    record("hours", {name: fmean(values) for name, values in flags.items()})
    print(*(f"{name}: {sum(values)} of {len(values)} flagged" for name, values in flags.items()), sep="\n")
