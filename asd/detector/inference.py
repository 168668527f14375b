"""Batching windows and extracting the networks' outputs, for validation, calibration and scoring alike."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from asd.audio import Wave
from asd.detector.batching import stacked
from asd.detector.device import exact_inference
from asd.detector.fusion import NetworkOutputs
from asd.detector.networks import StoredNetwork
from asd.errors import unknown
from asd.nn import Outputs

Key = TypeVar("Key")

_CPU_SAMPLES, _GPU_SAMPLES = 640_000, 10_240_000  # per batch: 4 or 64 clips of 10 s at 16 kHz
_LARGEST_BATCH = 256

# glibc gives a batch's spectra back to the kernel, and faults their pages in again for the next batch. Once it has
# freed a block of up to 32 MiB it keeps smaller ones; see M_MMAP_THRESHOLD in mallopt(3).
np.empty(31 << 20, np.uint8)


def batch_size_for(samples: int, device: torch.device) -> int:
    """Choose how many windows run at once. A CPU is quickest while a batch's spectra fit in its cache.

    Args:
        samples: The size of one window.
        device: Where the networks run.

    Returns:
        The batch size.
    """
    return min(max((_CPU_SAMPLES if device.type == "cpu" else _GPU_SAMPLES) // samples, 1), _LARGEST_BATCH)


def batched(windows: Iterable[tuple[Key, Wave]], device: torch.device) -> Iterator[tuple[list[Key], Tensor]]:
    """Stack windows of equal length into tensors, as `asd.detector.batching.stacked` does into arrays.

    Args:
        windows: Each window's samples, with any key by which the caller identifies it.
        device: Where the batches will run, which decides their size.

    Yields:
        The keys and samples of each batch. Windows of one length keep their order.
    """
    for keys, batch in stacked(windows, lambda samples: batch_size_for(samples, device)):
        yield keys, torch.from_numpy(batch)


def extract(networks: Mapping[str, StoredNetwork], batch: Tensor, device: torch.device) -> NetworkOutputs:
    """Run every network on one batch, in full float32.

    Args:
        networks: The networks by name. One that has several names runs once.
        batch: Windows of equal length.
        device: Where the networks run.

    Returns:
        Each network's outputs, on the CPU.
    """
    batch, results = batch.to(device), {}
    with exact_inference(device):
        for network in dict.fromkeys(networks.values()):
            results[network] = {name: value.cpu() for name, value in network.on(device)(batch).items()}
    return {name: results[network] for name, network in networks.items()}


def pick(outputs: Outputs, names: Iterable[str]) -> Outputs:
    """Keep some of a network's outputs.

    Args:
        outputs: All of them.
        names: The ones to keep.

    Returns:
        Those outputs, in the order of their names.
    """
    for name in names:
        if name not in outputs:
            raise unknown("network output", name, outputs)
    return {name: outputs[name] for name in sorted(names)}
