"""asd against the plain loops of `plain.py`, side by side on synthetic clips of 10 s at 16 kHz.

    python benchmarks/speed.py [acic] [kernels] [backbones] [pipeline] [loader] [autoencoder] [default] [scoring]
                               [clips] [length]

Prints ratios and adds them to results.json. Training runs on the GPU if there is one.
"""

import asd  # isort: skip - before torch, as in the asd command

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import plain
import soundfile
import torch
from common import process, record, write_clips
from lightning import Callback

from asd import nn, settings, training
from asd.recipes.recipe import CONFIGS
from asd.training import cli
from asd.training.augmentation import features_of
from asd.training.batch import Requirements
from asd.training.winograd import Winograd

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BLOCK, STEPS = (16, 96) if DEVICE == "cuda" else (1, 4)
"""The steps that are timed together, since the clock must wait for a GPU, and the fewest steps of a fit."""


def now():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Callback):
    """Times each block of steps but the first, from the end of the one before."""

    def on_train_start(self, trainer, task):
        self.steps, self.alone, self.first, self.last = [], [], None, None

    def on_train_batch_end(self, trainer, task, outputs, batch, index):
        self.first = self.first or now()
        if (index + 1) % BLOCK:
            return
        if self.last:
            self.steps.append((now() - self.last) / BLOCK)
            self.between(trainer, task, batch)
        self.last = now()

    def between(self, trainer, task, batch):
        pass

    @property
    def step(self):
        return fmean(self.steps)


class TakingTurns(Stopwatch):
    """Also times the network alone on ready features, in turn with the steps so that both meet the same load."""

    def between(self, trainer, task, batch):
        features, optimizer = task.network.frontend(batch["waveform"]), trainer.optimizers[0]
        kernels = Winograd if DEVICE == "cpu" else contextlib.nullcontext
        start = now()
        for _ in range(BLOCK):
            optimizer.zero_grad()
            with trainer.precision_plugin.forward_context(), kernels():
                logits = task.network.from_features(features, batch["waveform"])["logits"]
            torch.nn.functional.cross_entropy(logits, batch["target"]).backward()
            optimizer.step()
        self.alone.append((now() - start) / BLOCK)


class EpochClock(Callback):
    def on_train_start(self, trainer, task):
        self.starts = []

    def on_train_epoch_start(self, trainer, task):
        self.starts.append(now())


def epoch_of(work, batch_size):
    clips = 4096 if DEVICE == "cuda" else 4 * batch_size
    write_clips(work / f"epoch{clips}", clips)
    return work / f"epoch{clips}"


def backbone_of(model):
    return settings.read(CONFIGS / f"models/{model}.yaml")["model"]["init_args"]["backbone"]


def watched_fit(work, watch, *options):
    arguments = ["fit", *options, "--data.holdout", 0, "--trainer.devices", 1]
    arguments += ["--trainer.default_root_dir", work / "runs", "--trainer.callbacks+", f"__main__.{watch.__name__}"]
    with contextlib.redirect_stdout(sys.stderr):
        trainer = cli.run([str(argument) for argument in arguments]).trainer
    return next(callback for callback in trainer.callbacks if isinstance(callback, watch))


def our_fit(work, batch_size, *options, watch=Stopwatch):
    arguments = ["--config", CONFIGS / "models/acic.yaml", "--data.root", epoch_of(work, batch_size)]
    arguments += ["--model.attribute", "kind", "--data.batch_size", batch_size]
    arguments += ["--data.augmentation", "asd.training.FastRDT", "--data.min_batches", STEPS]
    return watched_fit(work, watch, *arguments, "--trainer.max_epochs", 1, *options)


def plain_step(work, batch_size, augment, backbone):
    arguments = map(json.dumps, [batch_size, augment, backbone])
    return float(process(plain.__file__, "train", epoch_of(work, batch_size), *arguments).output)


def acic(work):
    theirs = plain_step(work, 128, True, backbone_of("acic"))
    watch = our_fit(work, 128, watch=TakingTurns)
    faithful = our_fit(work, 128, "--data.augmentation", "asd.training.RDT")
    return {
        "ACIC training with audiomentations, times the plain loop": theirs / faithful.step,
        "ACIC training, times the plain loop": theirs / watch.step,
        "ACIC training, clips per second": 128 / watch.step,
        "the plain loop, clips per second": 128 / theirs,
        "ACIC step, share outside the network": 1 - fmean(watch.alone) / watch.step,
    }


def kernels(work):
    """ACIC with each setting of `model.kernels`."""
    figures = {}
    for name in "stock", "fast", "compiled":
        start, watch = now(), our_fit(work, 128, "--model.kernels", name)
        figures[f"{name} kernels, clips per second"] = 128 / watch.step
        figures[f"{name} kernels, seconds to the first step's end"] = watch.first - start
    return figures


def backbones(work):
    figures = {}
    for name in "tdnn", "resnet34", "conformer", "fcnn":
        theirs = plain_step(work, 32, False, backbone_of(name))
        watch = our_fit(work, 32, "--model.backbone", json.dumps(backbone_of(name)), "--data.augmentation", "null")
        figures[f"{name} training, times the plain loop"] = theirs / watch.step
        figures[f"{name} training, clips per second"] = 32 / watch.step
    return figures


def pipeline(work):
    theirs = plain_step(work, 128, True, None)
    data = training.ClipDataModule(epoch_of(work, 128), holdout=0, batch_size=128, augmentation=training.FastRDT())
    data.serve(Requirements(applies_warps=True))
    loader, frontend = data.train_dataloader(), nn.LogMel().to(DEVICE)
    start = now()
    for batch in loader:
        features_of(frontend, batch["waveform"].to(DEVICE), batch["warp"].to(DEVICE))
    return {"input pipeline with RDT, times audiomentations": theirs * len(loader) / (now() - start)}


def loader(work):
    """The shipped loader alone, in one thread, once it has cached the clips."""
    threads, batches = torch.get_num_threads(), training.ClipDataModule(usual(work), holdout=0).train_dataloader()
    torch.set_num_threads(1)
    list(map(len, batches))
    start = now()
    clips = sum(len(batch["waveform"]) for _ in range(5) for batch in batches)
    seconds = now() - start
    torch.set_num_threads(threads)
    return {"cached clips of 10 s, per second and core": clips / seconds}


def autoencoder(work):
    """An epoch over 200 clips, none of them held out. Ours is the mean of the second and the third."""
    write_clips(work / "autoencoder", 200)
    theirs, figures = float(process(plain.__file__, "autoencoder", work / "autoencoder", 3).output), {}
    for name, changes in (
        ("as published", {}),
        ("fast", settings.read(CONFIGS / "recipes/baseline-ae.yaml")["variants"]["fast"]),
    ):
        arguments = ["--config", "autoencoder", "--data.root", work / "autoencoder", "--trainer.max_epochs", 4]
        arguments += [f"--data.{key}={value}" for own in changes.values() for key, value in own.items()]
        starts = watched_fit(work, EpochClock, *arguments).starts
        figures[f"baseline-ae {name}, times the plain loop"] = theirs / ((starts[3] - starts[1]) / 2)
    return figures


def usual(work):
    write_clips(work / "usual", 1000)
    write_clips(work / "usual", 200, "test")
    return work / "usual"


def default(work):
    data = usual(work)
    script = "import asd.clips, sys; asd.train(sys.argv[1]).score_clips(asd.clips.read_clips(sys.argv[2]))"
    ours = process("-c", script, data, data / "test").seconds
    commands = process("-m", "asd", "train", data, "--out", work / "detector").seconds
    commands += process("-m", "asd", "score", work / "detector", data / "test").seconds
    pyod = process(plain.__file__, "pyod", data).seconds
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
    speed = 10 * len(paths) / (now() - start)
    command = min(process("-m", "asd", "score", detector_in(work), paths[0]).seconds for _ in range(3))
    return {
        "scoring, times real time": speed,
        "asd score on one clip, seconds": command,
        "the same, times importing torch": command / min(process("-c", "import torch").seconds for _ in range(3)),
    }


def clips(work):
    write_clips(work / "tenfold", 10000)
    folders = usual(work), work / "tenfold"
    small, large = (process("-m", "asd", "train", data, "--out", f"{data}-detector") for data in folders)
    stored = [sum(path.stat().st_size for path in Path(f"{data}-detector").rglob("*.*")) / 2**20 for data in folders]
    return {
        "training on ten times the clips, time": large.seconds / small.seconds,
        "1,000 clips, MB": small.megabytes,
        "10,000 clips, MB": large.megabytes,
        "growth of the stored detector, MB": stored[1] - stored[0],
    }


def length(work):
    sounds, runs = [soundfile.read(path, dtype="int16")[0] for path in sorted(usual(work).glob("test/*"))], []
    for hours in 1, 10:
        with soundfile.SoundFile(work / "long.wav", "w", 16000, 1) as file:
            for number in range(360 * hours):
                file.write(sounds[number % len(sounds)])
        runs.append(process("-m", "asd", "score", detector_in(work), work / "long.wav"))
    return {
        "scoring ten times the length, time": runs[1].seconds / runs[0].seconds,
        "1 hour, MB": runs[0].megabytes,
        "10 hours, MB": runs[1].megabytes,
    }


def main():
    parts = acic, kernels, backbones, pipeline, loader, autoencoder, default, scoring, clips, length
    benchmarks = {function.__name__: function for function in parts}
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
