"""Does each backbone learn under each task? Real architectures on a synthetic machine.

    python benchmarks/learning.py [--backbone tdnn] [--task binary] [--seed N] [-- OPTIONS OF asd fit]

Prints the AUC on plain and on faint faults, by the task's own score and by distance, trained and untrained.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path

import torch
from common import auc_by, record

from asd.clips import read_clips
from asd.detector.calibration_set import normal_of
from asd.parts import describe, rebuild
from asd import settings
from asd.recipes.recipe import CONFIGS
from asd.data import cut_windows
from asd.scorers import Cosine, LogOdds
from asd.synthetic import Size, generate
from asd.training import cli
from asd.training.labels import own_classes

BACKBONES = ["tdnn", "resnet34", "conformer", "fcnn"]
TASKS = ["classification", "binary"]
SIZE = Size(train=30, test=48, sections=4, seconds=2)
EPOCHS = 10


def fit(task, backbone, data, seed, extra):
    config = CONFIGS / "models" / f"{backbone}.yaml"
    arguments = ["--config", config, "--model.target", "condition", "--model.optimizer.lr", 1e-4]
    arguments += ["--model.frontend.spectrogram.normalise", "false"]
    if task == "binary":
        chosen = json.dumps(settings.read(config)["model"]["init_args"]["backbone"])
        arguments = ["--config", CONFIGS / "models/binary.yaml", "--model.backbone", chosen]
        arguments += ["--model.last_epochs", 1, "--data.section", "00", "--model.frontend.normalise", "false"]
    arguments += ["--model.mixup.alpha", 1, "--model.mixup.level", "waveform"]
    arguments += ["--data.root", data, "--data.holdout", 0, "--data.validate", "false", "--seed_everything", seed]
    arguments += ["--trainer.max_epochs", EPOCHS, "--trainer.default_root_dir", data.parent / "runs", *extra]
    with contextlib.redirect_stdout(sys.stderr):
        return cli.run(["fit", *map(str, arguments)]).model.network.eval()


@torch.no_grad()
def measure(network, units):
    """{"own plain": AUC, ...} over the sections that the network has a class for."""
    scores = {"own": {}, "distance": {}}
    for unit, windows in units.items():
        if own := own_classes(network.classes, unit):
            heard = [(window, network(torch.tensor(window.read(SIZE.rate))[None])) for window in windows]
            for name, scorer in ("own", LogOdds()), ("distance", Cosine(density=0.5)):
                scorer.fit(normal_of([pair for pair in heard if pair[0].clip.trainable], own))
                scores[name] |= {window.clip: float(scorer(out)) for window, out in heard if window.clip.testable}
    return {f"{name} {key}": auc for name, own in scores.items() for key, auc in auc_by(own, "strength").items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backbone", action="append", choices=BACKBONES)
    parser.add_argument("--task", action="append", choices=TASKS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("extra", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = generate(Path(scratch) / "data", SIZE, options.seed, ["tonal"])
        units = cut_windows(read_clips(data), 0)
        for backbone in options.backbone or BACKBONES:
            for task in options.task or TASKS:
                trained = fit(task, backbone, data, options.seed, options.extra)
                torch.manual_seed(options.seed)
                for state, network in ("trained", trained), ("untrained", rebuild(describe(trained)).eval()):
                    figures = measure(network, units)
                    record(f"learning {backbone} {task} {state}", figures)
                    print(backbone, task, state, *(f"| {key} {auc:.2f}" for key, auc in figures.items()), flush=True)


if __name__ == "__main__":
    main()
