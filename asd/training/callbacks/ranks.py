"""Collecting results from all processes of a distributed run."""

from typing import Any, TypeVar

from torch import distributed, nn

T = TypeVar("T")


def from_all_ranks(own: T) -> list[T]:
    """Exchange any picklable value. Every rank must call this.

    Args:
        own: This rank's value.

    Returns:
        The values of all ranks, in their order.
    """
    if not distributed.is_initialized():
        return [own]
    parts: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(parts, own)
    return parts


def share_buffers(module: nn.Module) -> None:
    """Give every rank the first rank's BatchNorm statistics, which are the ones that a checkpoint keeps.

    Args:
        module: This rank's copy of the network.
    """
    for buffer in module.buffers() if distributed.is_initialized() else ():
        if buffer.is_contiguous():  # the others are constants
            distributed.broadcast(buffer, 0)
