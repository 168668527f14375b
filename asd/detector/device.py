"""Choosing the device that networks run on, and keeping their arithmetic in float32."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from asd.errors import AsdError

log = logging.getLogger(__name__)

Device = str | torch.device
"""`auto`, or a torch device such as `cpu`, `cuda`, `cuda:1` or `mps`."""


def choose_device(name: Device = "auto") -> torch.device:
    """Pick a device that works.

    Args:
        name: The device to try. `auto` tries a CUDA GPU if there is one.

    Returns:
        That device, or the CPU if it cannot compute. A note in the log then says why.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise AsdError(f"unknown device '{name}'; give auto, cpu, cuda, cuda:N or mps") from None
    if device.type != "cpu" and (cause := _failure(device)):
        log.warning("The device %s cannot be used (%s), so the CPU is used.", device, cause)
        return torch.device("cpu")
    return device


@cache
def _failure(device: torch.device) -> str | None:
    """A GPU can be listed and still have no kernels in this build of torch, so it is given a small convolution."""
    try:
        ones = torch.ones(1, 1, 3, device=device)
        torch.conv1d(ones, ones).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0]
    return None


class _WithoutTf32:
    """The precision is a setting of the whole process, so it is restored only when the last thread has left."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._earlier: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
                self._earlier = [(backend, backend.fp32_precision) for backend in backends]
                for backend in backends:
                    backend.fp32_precision = "ieee"
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            for backend, precision in () if self._users else self._earlier:
                backend.fp32_precision = precision


_WITHOUT_TF32 = _WithoutTf32()


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """Switch off gradients, autocast and TF32, each of which a caller may have on.

    Args:
        device: The device that the block computes on.

    Yields:
        Nothing. The earlier settings return afterwards.
    """
    with _WITHOUT_TF32, torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield
