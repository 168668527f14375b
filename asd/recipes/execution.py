"""Running fits: in this process, side by side on the local GPUs, or through submitit."""

import logging
import os
import queue
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch

from asd.detector.device import Device, choose_device
from asd.errors import AsdError
from asd.recipes.jobs import DONE, Job, failure, run_here, run_process

log = logging.getLogger(__name__)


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
        if self.cluster:
            return "cpu" if str(self.device) == "cpu" else None
        return None if self.device == "auto" else self.local_device.type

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
        if jobs and self.cluster:
            from asd.recipes.cluster import Cluster

            Cluster(self.cluster, self.cluster_settings, self.accelerator != "cpu").run(jobs, self.jobs)
        elif jobs:
            self._locally(jobs)
        return [failure(job.folder) for job in jobs if not (job.folder / DONE).exists()]

    def _locally(self, fits: Sequence[Job]) -> None:
        from asd.training.slurm import IGNORE_SLURM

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
                run_here(folder)
            else:
                run_process(folder, environment | IGNORE_SLURM)
            slots.put(environment)

        numbers = range(1, len(folders) + 1)
        with ThreadPoolExecutor(jobs) as pool:
            list((pool.map if jobs > 1 else map)(run, numbers, folders))


def slot_environment(slot: int, jobs: int, devices: int, gpus: Sequence[str]) -> dict[str, str]:
    """Divide the GPUs and CPU threads among fits that run at once.

    Args:
        slot: The fit's place among them, from 0.
        jobs: How many run at once.
        devices: Devices per fit.
        gpus: The identifiers of the GPUs to use. It is empty on a CPU.

    Returns:
        The threads for that fit, how many fits share the machine, and with GPUs also `CUDA_VISIBLE_DEVICES`.
    """
    from asd.training.resources import FITS_AT_ONCE

    threads = max(torch.get_num_threads() // (jobs * devices), 1)
    environment = {"OMP_NUM_THREADS": str(threads), FITS_AT_ONCE: str(jobs)}
    if gpus:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[(slot * devices + n) % len(gpus)] for n in range(devices))
    return environment
