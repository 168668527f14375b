"""Telling an export from an ordinary run, since each has its own quickest way to some results."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_open_references: list[None] = []


def is_exporting() -> bool:
    """Look for either of torch's exporters.

    Returns:
        Whether the operations that run now are being recorded as a graph.
    """
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


@contextmanager
def as_reference() -> Iterator[None]:
    """Compute the results that an exported model is checked against, in every thread, with its float64 spectra.

    Beside a pure tone, the rounding of a float32 transform can move a score by more than the check allows, and by an
    amount that depends on the processor. A correct model would then be refused.

    Yields:
        Nothing.
    """
    _open_references.append(None)
    try:
        yield
    finally:
        _open_references.pop()


def needs_float64(frames: Tensor) -> bool:
    """Tell whether a transform is for an exported graph or for its check.

    ONNX Runtime's float32 transform is too coarse beside a pure tone. Apple's GPUs have no float64.

    Args:
        frames: The transform's input.

    Returns:
        Whether to compute the transform in float64.
    """
    return torch.compiler.is_exporting() or (bool(_open_references) and not frames.is_mps)


def suits_numpy(tensor: Tensor) -> bool:
    """Tell whether NumPy may compute on a tensor in torch's place.

    Args:
        tensor: Any tensor.

    Returns:
        Whether it is float32 on a CPU, and nothing needs a record of what is done with it.
    """
    recorded = tensor.requires_grad or torch.compiler.is_compiling() or is_exporting()
    return tensor.is_cpu and tensor.dtype == torch.float32 and not recorded
