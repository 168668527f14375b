"""Fits across processes: DDP, torchrun, a kill, parallel jobs and submitit."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from support import ASD, RATE, ROOT, SMALL_TDNN, checkpoint_in, rows, sound

import asd

pytestmark = pytest.mark.slow

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "GLOO_SOCKET_IFNAME": "lo"}


def start(*command):
    return subprocess.Popen([str(word) for word in command], env=ENVIRONMENT)


def two_devices(fit):
    return [start(*ASD, *fit, "--trainer.devices", 2)]


def two_nodes(fit):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    options = ["--trainer.devices", 1, "--trainer.num_nodes", 2, "--trainer.strategy", "ddp"]
    return [start(*torchrun, f"--node-rank={node}", "-m", "asd", *fit, *options) for node in (0, 1)]


@pytest.mark.parametrize("launch", [two_devices, two_nodes])
def test_two_ranks_share_the_work_and_agree_with_one(cli, tiny, launch):
    lines = [
        f"{path},{path.name[8:10]},{path.parent.name},{path.name.split('_')[4]}" for path in tiny.glob("tonal/*/*")
    ]
    odd = [line for line in lines if line != max(lines, key=lambda line: ",test," in line)]
    Path("odd.csv").write_text("\n".join(["path,section,split,label", *odd]))
    common = [*SMALL_TDNN, "--data.root", "odd.csv", "--data.holdout", 0, "--model.scorer", "asd.scorers.Cosine"]
    common += [
        "--model.frontend",
        "asd.nn.LogMel",
        "--data.augmentation",
        "asd.training.FastRDT",
        "--data.batch_size",
        4,
    ]
    fit = ["fit", *common, "--trainer.max_epochs", 2, "--trainer.callbacks+", "probes.Witness"]
    assert {process.wait(300) for process in launch(fit)} == {0}

    ranks = [[json.loads(line) for line in Path(f"rank{rank}.jsonl").read_text().splitlines()] for rank in (0, 1)]
    for epoch in 0, 1:
        batches = [[note for note in notes if note["epoch"] == epoch and "index" in note] for notes in ranks]
        assert len(batches[0]) == len(batches[1]) == 3
        assert all(Counter(note["target"]) == {0: 2, 1: 2} for own in batches for note in own)
        assert sorted(index for own in batches for note in own for index in note["index"]) == list(range(24))
        scored = [
            path for notes in ranks for note in notes if note["epoch"] == epoch for path in note.get("scored", [])
        ]
        assert len(set(scored)) == len(scored) == 15
    seeds = [note["seed"] for notes in ranks for note in notes if "seed" in note]
    assert len(set(seeds)) == len(seeds)

    run = checkpoint_in("runs").parents[1]
    cli("validate", *common, "--ckpt_path", checkpoint_in(run), "--trainer.default_root_dir", "single")
    single = Path("single/lightning_logs/version_0")
    for name, key in ("val_scores.csv", "score"), ("metrics.csv", "val/official"):
        theirs, ours = ([float(row[key]) for row in rows(folder / name) if row[key]] for folder in (run, single))
        assert theirs[-len(ours) :] == pytest.approx(ours, rel=1e-3, abs=1e-6)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(cli, tiny):
    fit = [
        "fit",
        *SMALL_TDNN,
        "--data.root",
        tiny,
        "--trainer.max_epochs",
        3,
        "--data.augmentation",
        "asd.training.RDT",
    ]
    assert start(*ASD, *fit, "--trainer.callbacks+", "probes.Kill").wait(300) == -9
    cli(*fit, "--ckpt_path", checkpoint_in("runs"))
    cli(*fit, "--trainer.default_root_dir", "whole")
    resumed, whole = (torch.load(checkpoint_in(folder))["state_dict"] for folder in ("runs", "whole"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_terminated_fit_does_not_pass_for_finished(tiny):
    options = "--trainer.max_epochs", 3, "--trainer.callbacks+", "probes.Kill", "--trainer.callbacks.name", "SIGTERM"
    assert start(*ASD, "fit", *SMALL_TDNN, "--data.root", tiny, *options).wait(300) == 143


@pytest.mark.parametrize("options", [["--jobs", 2], ["--cluster", "local"]])
def test_fits_in_other_processes_give_the_same_detector(cli, tiny, options):
    train = ["train", tiny, "--recipe", "baseline-ae", "--quick"]
    cli(*train, "--out", "here")
    cli(*train, "--out", "there", *options)
    here, there = (
        asd.Detector.load(name).score(sound(0, seconds=1), RATE, machine="tonal", section=0)
        for name in ("here", "there")
    )
    assert there.score == pytest.approx(here.score, rel=1e-4)
    assert len(list(Path("there.fits").glob("*/log.txt"))) == 2


def test_a_recipes_fit_can_use_ddp(cli, tiny):
    cli("train", tiny / "tonal", "--recipe", "baseline-ae", "--quick", "--out", "d", "--set", "trainer.devices=2")
    assert "Starting with 2 processes" in next(Path("d.fits").glob("*/log.txt")).read_text()
