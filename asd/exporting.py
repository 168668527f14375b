"""Telling an export from an ordinary run, since each has its own quickest way to some results."""

import torch
from torch import Tensor


def is_exporting() -> bool:
    """Look for either of torch's exporters.

    Returns:
        Whether the operations that run now are being recorded as a graph.
    """
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def suits_numpy(tensor: Tensor) -> bool:
    """Tell whether NumPy may compute on a tensor in torch's place.

    Args:
        tensor: Any tensor.

    Returns:
        Whether it is float32 on a CPU, and nothing needs a record of what is done with it.
    """
    recorded = tensor.requires_grad or torch.compiler.is_compiling() or is_exporting()
    return tensor.is_cpu and tensor.dtype == torch.float32 and not recorded
