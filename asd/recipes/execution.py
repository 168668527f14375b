"""Running fits: in this process, side by side on the local GPUs, or through submitit."""

import contextlib
import logging
import os
import queue
import shutil
import subprocess
import sys
import traceback
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch

from asd.detector.device import Device, choose_device
from asd.errors import AsdError, missing_extra

log = logging.getLogger(__name__)

CONFIG, CHECKPOINT, DONE, LOG = "config.yaml", "checkpoints/last.ckpt", "done", "log.txt"


@dataclass(frozen=True)
class Job:
    """A fit that is ready to run: its folder holds its config and its list of clips."""

    folder: Path
    devices: int = 1
    """The number of devices on each node."""
    nodes: int = 1


@dataclass(frozen=True)
class Execution:
    """Where and how a recipe's fits run.

    Args:
        jobs: Fits at a time. By default as many as the local GPUs hold, or one.
        cluster: Submit the fits through submitit's executor of this name.
        cluster_settings: submitit's parameters, such as `slurm_partition` and `timeout_min`.
        track: `tensorboard`, `wandb` (offline) or `wandb-online`.
        device: Where local fits and the detector's networks run. By default they use the GPUs if there are any.
        refit: Run every fit from the start, even if it is found finished.
    """

    jobs: int | None = None
    cluster: Literal["slurm", "local"] | None = None
    cluster_settings: Mapping[str, Any] = field(default_factory=dict)
    track: Sequence[str] = ()
    device: Device = "auto"
    refit: bool = False
    _discarded: set[Path] = field(default_factory=set, init=False, repr=False, compare=False)

    @cached_property
    def local_device(self) -> torch.device:
        """The device that was asked for, or the CPU if it cannot be used."""
        return choose_device(self.device)

    @property
    def accelerator(self) -> str | None:
        """The Trainer's accelerator, or None to leave it to each fit."""
        return None if self.cluster or self.device == "auto" else self.local_device.type

    def discard(self, folder: Path) -> None:
        """Delete a fit for `refit`. A fit that several recipes share is deleted once.

        Args:
            folder: The fit's folder.
        """
        if folder.exists() and folder not in self._discarded:
            shutil.rmtree(folder)
        self._discarded.add(folder)

    def run(self, jobs: Sequence[Job]) -> list[AsdError]:
        """Run every fit, even if some fail.

        Args:
            jobs: The fits.

        Returns:
            An error for each fit that did not finish.
        """
        if jobs:
            (self._on_cluster if self.cluster else self._locally)(jobs)
        return [_failure(job.folder) for job in jobs if not (job.folder / DONE).exists()]

    def _locally(self, fits: Sequence[Job]) -> None:
        folders, devices = [fit.folder for fit in fits], max(fit.devices for fit in fits)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = (visible.split(",") if visible else [str(n) for n in range(64)])[: torch.cuda.device_count()]
        chosen = self.local_device.index
        gpus = [] if self.local_device.type != "cuda" else gpus if chosen is None else [gpus[chosen]]
        jobs = self.jobs or max(len(gpus) // devices, 1)
        slots: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        for slot in range(jobs):
            slots.put(slot_environment(slot, jobs, devices, gpus))

        def run(number: int, folder: Path) -> None:
            environment = slots.get()
            log.info("Fit %d of %d: %s", number, len(folders), folder.name)
            if jobs == devices == 1 and not chosen:
                _run_here(folder)
            else:
                run_process(folder, environment)
            slots.put(environment)

        numbers = range(1, len(folders) + 1)
        with ThreadPoolExecutor(jobs) as pool:
            list((pool.map if jobs > 1 else map)(run, numbers, folders))

    def _on_cluster(self, fits: Sequence[Job]) -> None:
        try:
            import submitit
        except ImportError:
            raise missing_extra("--cluster", "cluster") from None
        submitted: list[Any] = []
        for fit in fits:
            folder, devices, nodes = fit.folder, fit.devices, fit.nodes
            resources: dict[str, Any] = {"name": "asd", "timeout_min": 24 * 60}
            if self.cluster == "slurm":  # under SLURM, Lightning wants one task per device
                resources |= {"nodes": nodes, "tasks_per_node": devices, "gpus_per_node": devices, "cpus_per_task": 4}
            try:
                executor = submitit.AutoExecutor(folder / "submitit", cluster=self.cluster)
                executor.update_parameters(**{**resources, **self.cluster_settings})
                if self.jobs and len(submitted) >= self.jobs:
                    submitted[-self.jobs].wait()
                submitted.append(executor.submit(run_process, folder, {}))
            except (RuntimeError, NameError, ValueError, AssertionError) as error:
                raise AsdError(f"cannot submit to the {self.cluster} cluster: {error}") from None
            log.info("Submitted %s as job %s", folder.name, submitted[-1].job_id)
        for job in submitted:
            job.wait()


def slot_environment(slot: int, jobs: int, devices: int, gpus: Sequence[str]) -> dict[str, str]:
    """Divide the GPUs and CPU threads among fits that run at once.

    Args:
        slot: The fit's place among them, from 0.
        jobs: How many run at once.
        devices: Devices per fit.
        gpus: The identifiers of the GPUs to use. It is empty on a CPU.

    Returns:
        `OMP_NUM_THREADS` for that fit, and with GPUs also `CUDA_VISIBLE_DEVICES`.
    """
    environment = {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // (jobs * devices), 1))}
    if gpus:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[(slot * devices + n) % len(gpus)] for n in range(devices))
    return environment


def run_process(folder: Path, environment: Mapping[str, str]) -> None:
    """Run a fit as an `asd fit` process, which Lightning's DDP can start again for each device.

    Args:
        folder: The fit's folder. The output is appended to its log, and it is marked as done if the fit succeeds.
        environment: Variables to set in addition to this process's own.
    """
    with (folder / LOG).open("ab") as output:
        command = [sys.executable, "-m", "asd", *_arguments(folder)]
        status = subprocess.call(command, stdout=output, stderr=output, env={**os.environ, **environment})
    if status == 0:
        (folder / DONE).touch()


def _run_here(folder: Path) -> None:
    from asd.training import cli

    try:
        with contextlib.redirect_stdout(sys.stderr):
            cli.run(_arguments(folder))
    except Exception:
        with (folder / LOG).open("a", encoding="utf-8") as output:
            traceback.print_exc(file=output)
    else:
        (folder / DONE).touch()


def _arguments(folder: Path) -> list[str]:
    resume = ["--ckpt_path", str(folder / CHECKPOINT)] if (folder / CHECKPOINT).exists() else []
    return ["fit", "--config", str(folder / CONFIG), *resume]


def _failure(folder: Path) -> AsdError:
    lines = (
        (folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if (folder / LOG).exists()
        else []
    )
    return AsdError(f"{folder / LOG}: {lines[-1] if lines else 'the fit was stopped'}")
