"""asd against the plain loops of `plain.py`, side by side on synthetic clips of 10 s at 16 kHz.

    python benchmarks/speed.py [acic] [backbones] [pipeline] [default] [scoring] [scale]

Prints ratios and adds them to results.json. Training runs on the GPU if there is one.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import plain
import soundfile
import torch
from common import record
from lightning import Callback

import asd
from asd import nn, training
from asd.clips import read_training_clips
from asd.recipes import settings
from asd.recipes.objects import instantiate
from asd.recipes.recipe import CONFIGS
from asd.recordings import cut_windows, survey
from asd.synthetic import Machine
from asd.training import cli

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORKERS = min(os.cpu_count(), 16)
STEPS = 20 if DEVICE == "cuda" else 2
"""Timed steps, after one to warm up."""


def now():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def write_clips(folder, count, split="train"):
    """Distinct clips as sums of two shifted recordings, which is far quicker than making each afresh."""
    rng, folder = np.random.default_rng(count), folder / split
    if not folder.exists():
        folder.mkdir(parents=True)
        pool = [Machine("tonal").record(rng).astype(np.float32) for _ in range(30)]
        for number in range(count):
            sound = sum(np.roll(pool[index], rng.integers(160000)) for index in rng.integers(30, size=2))
            name = f"section_00_source_{split}_normal_{number:05d}_kind_{number % 2}.wav"
            soundfile.write(folder / name, sound, 16000)
    return sorted(folder.iterdir())


class Stopwatch(Callback):
    """Seconds per step, and for the network alone on the same module with ready features."""

    def on_train_start(self, trainer, task):
        self.marks = []

    def on_train_batch_end(self, trainer, task, outputs, batch, index):
        self.marks.append(now())
        self.batch = batch

    @property
    def step(self):
        return (self.marks[-1] - self.marks[0]) / (len(self.marks) - 1)


def our_fit(work, batch_size, *options):
    write_clips(work / f"batch{batch_size}", batch_size * (STEPS + 1))
    arguments = ["fit", "--config", CONFIGS / "models/acic.yaml", "--data.root", work / f"batch{batch_size}"]
    arguments += ["--model.attribute", "kind", "--data.holdout", 0, "--data.batch_size", batch_size, *options]
    arguments += ["--trainer.max_epochs", 1, "--trainer.devices", 1, "--trainer.default_root_dir", work / "runs"]
    arguments += ["--trainer.callbacks+", "__main__.Stopwatch", "--data.num_workers", 4 * (DEVICE == "cuda")]
    with contextlib.redirect_stdout(sys.stderr):
        trainer = cli.run([str(argument) for argument in arguments]).trainer
    return trainer, next(callback for callback in trainer.callbacks if isinstance(callback, Stopwatch))


def plain_step(work, batch_size, backbone, augment):
    """The whole epoch is timed but for its first network step, since workers prepare later batches meanwhile."""
    paths = write_clips(work / f"batch{batch_size}", batch_size * (STEPS + 1))
    network = backbone and torch.nn.Sequential(backbone, torch.nn.Linear(backbone.size, 2))
    if network:
        network.to(DEVICE)(torch.randn(batch_size, 1, 128, 313, device=DEVICE)).sum().backward()
    if augment:
        plain.Clips(paths, True)[0]
    start = now()
    steps = sum(1 for _ in plain.loop(paths, network, batch_size, augment, DEVICE, WORKERS))
    return (now() - start) / steps


def acic(work):
    theirs = plain_step(work, 128, nn.Timm(1, 128, "resnet18"), True)
    trainer, watch = our_fit(work, 128)
    network, batch = trainer.lightning_module.network.to(DEVICE).train(), watch.batch
    optimizer, features = torch.optim.Adam(network.parameters(), fused=True), network.frontend(batch["waveform"])
    marks = []
    for _ in range(STEPS + 1):
        optimizer.zero_grad()
        with trainer.precision_plugin.forward_context():
            logits = network.from_features(features, batch["waveform"])["logits"]
        torch.nn.functional.cross_entropy(logits, batch["target"]).backward()
        optimizer.step()
        marks.append(now())
    alone = (marks[-1] - marks[0]) / STEPS
    return {
        "ACIC training, times the plain loop": theirs / watch.step,
        "ACIC training, clips per second": 128 / watch.step,
        "ACIC step, share outside the network": 1 - alone / watch.step,
    }


def backbones(work):
    figures = {}
    for name in "tdnn", "resnet34", "conformer", "fcnn":
        config = settings.read(CONFIGS / f"models/{name}.yaml")["model"]["init_args"]["backbone"]
        theirs = plain_step(
            work,
            32,
            instantiate(nn.Backbone, settings.merge(config, {"init_args": {"channels": 1, "bins": 128}}), name),
            False,
        )
        _, watch = our_fit(work, 32, "--model.backbone", json.dumps(config), "--data.augmentation", "null")
        figures[f"{name} training, times the plain loop"] = theirs / watch.step
    return figures


def pipeline(work):
    theirs = plain_step(work, 128, None, True)
    data, frontend = training.ClipDataModule(holdout=0, batch_size=128, augmentation=training.FastRDT()), nn.LogMel()
    task = training.Reconstruction(frontend=frontend, backbone=nn.DenseAutoencoder)
    data.prepare(task, cut_windows(survey(read_training_clips(work / "batch128")), 0))
    start = now()
    for batch in torch.utils.data.DataLoader(data.training_set(16000), batch_sampler=data.batches(16000)):
        data.augmentation.features(frontend.to(DEVICE), batch["waveform"].to(DEVICE), batch["seed"].tolist())
    return {"input pipeline with RDT, times audiomentations": theirs * (STEPS + 1) / (now() - start)}


def process(*arguments):
    """Seconds, peak megabytes and output of a Python process."""
    start = now()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return now() - start, usage.ru_maxrss / 1024, output


def usual(work):
    write_clips(work / "usual", 1000)
    write_clips(work / "usual", 200, "test")
    return work / "usual"


def default(work):
    data = usual(work)
    script = "import asd, sys; detector = asd.train(sys.argv[1]); [detector.score(path) for path in sys.argv[2:]]"
    ours = process("-c", script, data, *data.glob("test/*"))[0]
    commands = process("-m", "asd", "train", data, "--out", work / "detector")[0]
    commands += process("-m", "asd", "score", work / "detector", data / "test")[0]
    pyod = process(plain.__file__, "pyod", data)[0]
    seconds, _, epoch = process(plain.__file__, "autoencoder", data, 2)
    autoencoder = seconds + 98 * float(epoch)  # two of its 100 epochs are run
    return {
        "default in one process, seconds": ours,
        "default in one process, times PyOD": pyod / ours,
        "default in one process, times the autoencoder": autoencoder / ours,
        "default as two commands, times PyOD": pyod / commands,
        "default as two commands, times the autoencoder": autoencoder / commands,
    }


def detector_in(work):
    if not (work / "detector").exists():
        asd.train(usual(work), work / "detector")
    return work / "detector"


def scoring(work):
    detector, paths = asd.Detector.load(detector_in(work)), sorted(usual(work).glob("test/*"))
    start = now()
    for path in paths:
        detector.score(path)
    return {"scoring, times real time": 10 * len(paths) / (now() - start)}


def scale(work):
    write_clips(work / "tenfold", 10000)
    small, large = (
        process("-m", "asd", "train", data, "--out", f"{data}-detector") for data in (usual(work), work / "tenfold")
    )
    figures = {
        "ten times the clips, time": large[0] / small[0],
        "1,000 clips, MB": small[1],
        "10,000 clips, MB": large[1],
    }
    sounds, runs = [soundfile.read(path, dtype="int16")[0] for path in sorted(usual(work).glob("test/*"))], []
    for hours in 1, 10:
        with soundfile.SoundFile(work / "long.wav", "w", 16000, 1) as file:
            for number in range(360 * hours):
                file.write(sounds[number % len(sounds)])
        runs.append(process("-m", "asd", "score", detector_in(work), work / "long.wav"))
    return figures | {
        "ten times the length, time": runs[1][0] / runs[0][0],
        "1 hour, MB": runs[0][1],
        "10 hours, MB": runs[1][1],
    }


def main():
    benchmarks = {function.__name__: function for function in (acic, backbones, pipeline, default, scoring, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    names = parser.parse_args().names
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else f"{os.cpu_count()} cores"
    print(f"{device}, {cli.best_precision('auto')}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            figures = benchmarks[name](Path(scratch))
            record(f"speed {name}", {"device": device, **figures})
            print(*(f"{key}: {value:.2f}" for key, value in figures.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
