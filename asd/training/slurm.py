"""What `asd fit` adds to Lightning's handling of SLURM."""

import hashlib
import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from asd.errors import AsdError
from asd.files import share
from asd.training.checkpoints import SNAPSHOTS

IGNORE_SLURM = {"SLURM_JOB_NAME": "interactive"}
"""With this job name, Lightning starts its own processes instead of taking them from the allocation."""


def choose_launcher(devices: object, nodes: int) -> None:
    """Let Lightning start the processes, unless `srun` has started one for each device.

    By itself it takes the number of processes from the allocation, even if only one is running.

    Args:
        devices: The Trainer's setting.
        nodes: The Trainer's `num_nodes`.
    """
    tasks, ignored = int(os.environ.get("SLURM_NTASKS", 0)), os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    if not tasks or ignored or "TORCHELASTIC_RUN_ID" in os.environ:
        return
    count = _count(devices)
    if tasks > 1 and "SLURM_STEP_ID" in os.environ:
        if count is not None and count * nodes != tasks:
            raise AsdError(f"srun started {tasks} tasks, and trainer.devices times num_nodes is {count * nodes}")
    elif nodes > 1:
        raise AsdError(f"a fit on {nodes} nodes needs one task for each device: start it with srun")
    elif tasks > 1 or (torch.cuda.device_count() if count is None else count) > 1:
        os.environ.update(IGNORE_SLURM)


def requeue_folder(root: str, config: str) -> Path:
    """Choose where a fit is saved when its job is requeued. Lightning resumes from whatever it finds there.

    Args:
        root: The Trainer's `default_root_dir`.
        config: The fit's settings, as text.

    Returns:
        A folder of this job and these settings alone.
    """
    job = os.environ.get("SLURM_JOB_ID", "")
    return Path(root, "requeued", f"{job}-{hashlib.sha256(config.encode()).hexdigest()[:8]}")


class WithSnapshots(TorchCheckpointIO):
    """Links a task's snapshots beside a checkpoint that is saved outside their own folder.

    Args:
        task: The module that is trained.
    """

    def __init__(self, task: object) -> None:
        self.task = task

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Link the snapshots, and then save. See `TorchCheckpointIO.save_checkpoint`."""
        for file in getattr(self.task, "snapshots", []):
            if (beside := Path(path).parent / SNAPSHOTS / file.name).resolve() != file.resolve():
                share(file, beside)
        super().save_checkpoint(checkpoint, path, storage_options)


def _count(devices: object) -> int | None:
    """Give None for `auto` and -1."""
    if isinstance(devices, list):
        return len(devices)
    text = str(devices)
    return int(text) if text.isdecimal() else len(text.strip(",").split(",")) if "," in text else None
