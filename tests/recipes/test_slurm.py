"""Fits under a real SLURM."""

import os
import shlex
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
import torch
from slurm_cluster import cluster, daemon_path, queued, say, wait_until
from support import ASD, ROOT, SMALL_TDNN, checkpoint_in, rows

pytestmark = pytest.mark.slow

AE = ["--recipe", "baseline-ae", "--quick"]
SLURM = ["--cluster", "slurm", "--device", "cpu"]
LINGER = ["--set", "trainer.max_epochs=4", "--set", "trainer.callbacks=[{class_path: probes.Linger}]"]


@pytest.fixture(scope="module")
def daemons():
    if not daemon_path("slurmctld"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SLURM is not installed")
    with cluster():
        yield


@pytest.fixture(autouse=True)
def _slurm(daemons, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", str(ROOT))]))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    yield
    say("scancel", "--me")
    wait_until(lambda: not queued())


def sbatch(options, *commands):
    script = " && ".join([*(shlex.join(map(str, command)) for command in commands), "touch succeeded"])
    return say("sbatch", "--parsable", "--output=job.txt", "--open-mode=append", *options, f"--wrap={script}")


def output():
    wait_until(lambda: not queued())
    assert Path("succeeded").exists(), Path("job.txt").read_text()
    return Path("job.txt").read_text()


def epochs():
    return [tuple(map(int, line.split())) for line in Path("epochs.txt").read_text().splitlines()]


def test_a_benchmark_through_slurm_gives_the_local_figures(cli, tiny):
    benchmark = ["benchmark", tiny / "tonal", *AE, "--recipe", "baseline-ae-mahalanobis", "--seeds", 2]
    assert cli(*benchmark, *SLURM, "--out", "there").err.count("Submitted") == 2
    cli(*benchmark, "--out", "here")
    here, there = ([float(row["auc"]) for row in rows(f"{name}/runs.csv")] for name in ("here", "there"))
    assert there == pytest.approx(here)


@pytest.mark.parametrize(("tasks", "devices"), [(4, 1), (1, 2)])
def test_a_recipe_ignores_the_allocations_number_of_tasks(tiny, tasks, devices):
    sbatch(
        [f"--ntasks={tasks}"], [*ASD, "train", tiny / "tonal", *AE, "--out", "d", "--set", f"trainer.devices={devices}"]
    )
    assert "Saved" in output()
    assert ("Starting with 2 processes" in "".join(map(Path.read_text, Path().glob("d.fits/*/log.txt")))) == (
        devices == 2
    )


@pytest.mark.parametrize(("option", "launcher"), [("--ntasks=1", []), ("--ntasks-per-node=2", ["srun"])])
def test_a_fit_gets_its_two_devices_with_or_without_srun(tiny, option, launcher):
    fit = ["fit", *SMALL_TDNN, "--data.root", tiny / "tonal", "--trainer.max_epochs", 1, "--trainer.devices", 2]
    sbatch([option], [*launcher, *ASD, *fit])
    assert "Starting with 2 processes" in output()


def test_a_requeued_fit_keeps_its_snapshots_and_the_next_fit_starts_afresh(cli, tiny):
    fit = ["srun", *ASD, "fit", *SMALL_TDNN, "--data.root", tiny / "tonal", "--trainer.callbacks+", "probes.Linger"]
    first = [*fit, "--trainer.max_epochs", 4, "--model.last_epochs", 4]
    job = sbatch(["--ntasks=1", "--requeue"], first, [*fit, "--trainer.max_epochs", 1])
    wait_until(Path("lingering").exists)
    say("scancel", "--signal=USR1", job)
    output()
    assert epochs()[:3] == [(0, 0), (0, 1), (0, 2)]
    assert epochs()[-2:] == [(1, 3), (1, 0)]
    assert (1, 1) not in epochs()
    resumed = checkpoint_in("runs/lightning_logs/version_1")
    assert len(torch.load(resumed)["asd"]["snapshots"]) == 4
    cli("build", resumed, tiny / "tonal", "--out", "d")


def start_training(tiny, *options):
    command = [*ASD, "train", tiny / "tonal", *AE, "--out", "d", *SLURM, *LINGER, *options]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    return subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True, preexec_fn=heed)


def test_a_job_that_times_out_is_requeued_and_goes_on_from_its_last_epoch(tiny):
    command = start_training(
        tiny, "--cluster-set", "timeout_min=10"
    )  # within 10 minutes of its end, a job has timed out
    wait_until(Path("lingering").exists)
    say("scancel", "--signal=USR2", *queued())  # the warning that SLURM sends before the limit
    assert command.wait(300) == 0, command.stderr.read()
    assert epochs() == [(0, 0), (0, 1), (0, 2), (1, 2), (1, 3)]
    assert "this job is timed-out" in next(Path("d.fits").glob("*/submitit/*.err")).read_text()


def test_an_interrupt_cancels_the_jobs_before_the_command_ends(tiny):
    command = start_training(tiny)
    wait_until(Path("lingering").exists)
    command.send_signal(signal.SIGINT)
    assert command.wait(120) == 130
    assert not queued()


def test_the_job_of_a_killed_command_is_waited_for_and_not_submitted_again(tiny):
    killed = start_training(tiny)
    wait_until(Path("lingering").exists)
    killed.kill()
    command = start_training(tiny)
    assert any("already running" in line for line in command.stderr)
    Path("go on").touch()
    assert command.wait(300) == 0
    assert epochs() == [(0, 0), (0, 1), (0, 2), (0, 3)]
