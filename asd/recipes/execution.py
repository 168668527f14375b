"""Running fits: in this process, side by side on the local GPUs, or through submitit."""

import contextlib
import logging
import os
import queue
import subprocess
import sys
import traceback
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch

from asd.errors import AsdError, missing_extra
from asd.recipes import settings

log = logging.getLogger(__name__)

CONFIG, CHECKPOINT, DONE, LOG = "config.yaml", "checkpoints/last.ckpt", "done", "log.txt"


@dataclass(frozen=True)
class Execution:
    """Where and how a recipe's fits run.

    Args:
        jobs: Fits at a time. By default as many as the local GPUs hold, or one.
        cluster: Submit the fits through submitit's executor of this name.
        cluster_settings: submitit's parameters, such as `slurm_partition` and `timeout_min`.
        track: `tensorboard`, `wandb` (offline) or `wandb-online`.
    """

    jobs: int | None = None
    cluster: Literal["slurm", "local"] | None = None
    cluster_settings: Mapping[str, Any] = field(default_factory=dict)
    track: Sequence[str] = ()

    def run(self, folders: Sequence[Path]) -> list[str]:
        """Run every fit, even if some fail. Returns what went wrong."""
        if not folders:
            return []
        if self.cluster:
            self._on_cluster(folders)
        else:
            self._locally(folders)
        return [_failure(folder) for folder in folders if not (folder / DONE).exists()]

    def _locally(self, folders: Sequence[Path]) -> None:
        devices = max(_placement(folder)[0] for folder in folders)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = (visible.split(",") if visible else [str(n) for n in range(64)])[: torch.cuda.device_count()]
        jobs = self.jobs or max(len(gpus) // devices, 1)
        slots: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        for slot in range(jobs):
            slots.put(slot_environment(slot, jobs, devices, gpus))

        def run(number: int, folder: Path) -> None:
            environment = slots.get()
            log.info("Fit %d of %d: %s", number, len(folders), folder.name)
            if jobs == devices == 1:
                _run_here(folder)
            else:
                run_process(folder, environment)
            slots.put(environment)

        numbers = range(1, len(folders) + 1)
        with ThreadPoolExecutor(jobs) as pool:
            list((pool.map if jobs > 1 else map)(run, numbers, folders))

    def _on_cluster(self, folders: Sequence[Path]) -> None:
        try:
            import submitit
        except ImportError:
            raise missing_extra("--cluster", "cluster") from None
        submitted: list[Any] = []
        for folder in folders:
            devices, nodes = _placement(folder)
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
    """A share of the GPUs and cores for one of several fits that run at once."""
    environment = {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // (jobs * devices), 1))}
    if gpus:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[(slot * devices + n) % len(gpus)] for n in range(devices))
    return environment


def run_process(folder: Path, environment: Mapping[str, str]) -> None:
    """A fit as its own `asd fit`, which Lightning's DDP starts again for each device."""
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


def _placement(folder: Path) -> tuple[int, int]:
    """Devices per node, and nodes."""
    trainer = settings.read(folder / CONFIG)["trainer"]
    return int(trainer["devices"]), int(trainer.get("num_nodes", 1))


def _failure(folder: Path) -> str:
    lines = (
        (folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if (folder / LOG).exists()
        else []
    )
    return f"{folder / LOG}: {lines[-1] if lines else 'the fit was stopped'}"
