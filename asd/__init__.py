"""Learn how a machine sounds when healthy, and flag recordings that sound wrong."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from asd.errors import AsdError

if TYPE_CHECKING:
    from asd.deploy.runtime import ExportedDetector
    from asd.detector import Detector, Verdict
    from asd.recipes import train

__version__ = "0.2.0"
__all__ = ["AsdError", "Detector", "ExportedDetector", "Verdict", "train"]

# torch allocates each large CPU tensor from the kernel. With small pages, that takes a third of a training step.
if os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# Its threads spin between operations, which slows scoring many times over once other programs want the cores.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")

_HOMES = {
    "Detector": "asd.detector",
    "ExportedDetector": "asd.deploy.runtime",
    "Verdict": "asd.detector",
    "train": "asd.recipes",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `asd --help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'asd' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
