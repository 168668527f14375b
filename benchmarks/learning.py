"""Does each backbone learn under each task? The shipped configs on synthetic machines of full size.

    python benchmarks/learning.py [--work DIR] [--set KEY=VALUE]... [NAME...]

It prints the AUC on plain and on faint faults, by the task's own score and by distance, trained and untrained.
"""

import argparse
import tempfile
from pathlib import Path

from common import UNTRAINED, auc_by, record, scores_of

import asd
from asd.cli.options import assignments
from asd.clips import read_clips
from asd.synthetic import Size, generate

SIZE = Size(train=1000, test=96, sections=2, seconds=1)
SEED, MACHINES = 1, ["tonal"]
BACKBONES = ["tdnn", "fcnn", "resnet34", "conformer"]
NAMES = ["default", "best", *(f"{task}-{backbone}" for backbone in BACKBONES for task in ("classifier", "binary"))]


def systems(name):
    """The recipe and settings of each line that is printed for a name."""
    if "-" not in name:
        return {name: (name, {})}
    task = name.split("-")[0]
    own = {f"scores.{task}.members": [name], f"members.{name}.model.encoder": None}
    cosine = {f"scores.{task}.scorer": {"class_path": "asd.scorers.Cosine"}, f"scores.{task}.last_epochs": 1}
    lines = {"own score": own, "cosine": own | cosine}
    lines |= {f"{key}, untrained": settings | UNTRAINED for key, settings in lines.items()}
    if task == "binary":
        lines["own score, last epoch alone"] = own | {"scores.binary.last_epochs": 1}
    return {f"{name}, {key}": (f"wang2022-{task}", settings) for key, settings in lines.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--work", type=Path, help="keep the data and the fits here")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        data = work / "data" if (work / "data").exists() else generate(work / "data", SIZE, SEED, MACHINES)
        clips = [clip for clip in read_clips(data) if clip.testable]
        for name in options.names:
            for line, (recipe, settings) in systems(name).items():
                settings = assignments(options.set) | settings
                scores = scores_of(asd.train(data, recipe=recipe, settings=settings, work=work / "fits"), clips)
                figures, kinds = auc_by(scores, "strength"), auc_by(scores, "strength", "fault")
                record(f"learning {line}", figures | kinds)
                cells = [f"{key} {100 * auc:.1f}" for key, auc in figures.items()]
                plain = ", ".join(f"{key[6:]} {100 * auc:.0f}" for key, auc in kinds.items() if key.startswith("plain"))
                print(line, *cells, plain, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
