"""Choosing a loader's workers, prefetch and cache from the machine that it runs on."""

import multiprocessing
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import joblib
import psutil
import torch

FITS_AT_ONCE = "ASD_FITS_AT_ONCE"
"""The environment variable that says how many fits share the machine."""
_MOST_WORKERS, _COPYING_WORKERS, _MOST_PREFETCH = 16, 4, 4
_SHARE_OF_MEMORY, _SHARE_OF_GPU = 0.25, 0.1


@dataclass(frozen=True)
class Resources:
    """One training process's part of the machine. Sizes are free bytes."""

    cores: int
    memory: int
    shared_memory: int
    """Workers hand their batches over through it. It is 0 where they cannot be forked."""
    gpu_memory: int = 0
    """It is 0 unless the network is on a CUDA GPU."""

    @classmethod
    def measure(cls, device: torch.device, ranks: int = 1) -> "Resources":
        """Look at the machine, within the limits of a container or a SLURM job.

        Args:
            device: Where the network runs.
            ranks: The fit's processes on this machine.

        Returns:
            An equal part for each rank of each fit.
        """
        parts = ranks * int(os.environ.get(FITS_AT_ONCE, 1))
        # A spawned worker would run the user's script again, so only forked ones are started unasked.
        forks = sys.platform == "linux" and not multiprocessing.current_process().daemon and Path("/dev/shm").is_dir()
        return cls(
            max(joblib.cpu_count() // parts, 1),
            min(psutil.virtual_memory().available, *_memory_limits()) // parts,
            shutil.disk_usage("/dev/shm").free // parts if forks else 0,
            torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0,
        )

    @property
    def cache_bytes(self) -> int:
        """The memory that decoded clips may take."""
        return int(_SHARE_OF_MEMORY * self.memory)

    def gpu_holds(self, size: int) -> bool:
        """Decide whether decoded clips are kept on the GPU.

        Args:
            size: Their bytes.

        Returns:
            Whether they leave nearly all of its memory to the network.
        """
        return 0 < size <= _SHARE_OF_GPU * self.gpu_memory

    def workers(self, batch_bytes: int, computes: bool) -> int:
        """Choose the number of workers. On a CPU they take cores from the network, so they must have much to do.

        Args:
            batch_bytes: The size of one batch.
            computes: Whether batches are augmented or decoded, and not only copied.

        Returns:
            The number, which may be 0.
        """
        if self.gpu_memory:
            wanted = min(self.cores - 1, _MOST_WORKERS if computes else _COPYING_WORKERS)
        else:
            wanted = min(self.cores // 2, _MOST_WORKERS) if computes and self.cores >= 4 else 0
        return min(wanted, self._batches_in_flight(batch_bytes))

    def prefetch(self, batch_bytes: int, workers: int) -> int:
        """Choose how far each worker runs ahead.

        Args:
            batch_bytes: The size of one batch.
            workers: Their number, at least 1.

        Returns:
            Batches per worker.
        """
        return max(min(self._batches_in_flight(batch_bytes) // workers, _MOST_PREFETCH), 1)

    def _batches_in_flight(self, batch_bytes: int) -> int:
        """The training and the validation loader may each fill a quarter."""
        return min(self.shared_memory, self.memory // 2) // 4 // max(batch_bytes, 1)


def _memory_limits(own: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Read the limits of this process's control groups, in versions 2 and 1. psutil reports the whole host."""
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in own.read_text().splitlines()] if own.exists() else []
    files = [
        file
        for group in groups
        for part in (group, *group.parents)
        for file in (root / part / "memory.max", root / "memory" / part / "memory.limit_in_bytes")
    ]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()] or [sys.maxsize]
