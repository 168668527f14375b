"""The optimiser, its parameter groups and its schedule."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from asd.errors import AsdError


def group_parameters(
    parameters: Iterable[tuple[str, nn.Parameter]], groups: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Sort the trainable parameters into the optimiser's groups.

    Args:
        parameters: The parameters with their names, such as `network.backbone.dense.0.bias`.
        groups: Each has a pattern `match`, and options such as `lr` or `weight_decay`. The first match counts.

    Returns:
        The parameters that no pattern matches, with the optimiser's own options, and then each group.
    """
    left, matched = {name: parameter for name, parameter in parameters if parameter.requires_grad}, []
    for group in groups:
        if not (names := [name for name in left if fnmatchcase(name, str(group.get("match")))]):
            raise AsdError(
                f"the parameter group {dict(group)} matches no parameter; `match` is a pattern for names such as "
                f"{next(iter(left), '*.bias')}"
            )
        matched.append(
            {"params": [left.pop(name) for name in names]} | {k: v for k, v in group.items() if k != "match"}
        )
    return [{"params": list(left.values())}] * bool(left) + matched


def use_fused_kernels(optimizer: Optimizer) -> None:
    """Switch Adam, AdamW and SGD to their fused kernels, unless the user has chosen a kernel.

    This is set on the groups. An optimiser that is constructed as fused unscales its own gradients, and Lightning then
    refuses to clip them under mixed precision.

    Args:
        optimizer: It is changed in place.
    """
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD):
        return
    for group in optimizer.param_groups:
        supported = all(parameter.device.type in ("cpu", "cuda") for parameter in group["params"])
        if supported and group["fused"] is None and group["foreach"] is None and not group["differentiable"]:
            group["fused"] = True


class WarmupSchedule(LRScheduler):
    """Raises the learning rate linearly, and then holds it or lowers it to zero along a cosine, at each step.

    Args:
        optimizer: The optimiser.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.warmup_steps = 0
        self.total_steps: int | None = None
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        """Compute the rates of the present step.

        Returns:
            One for each parameter group, including those that were added later.
        """
        step, factor = self.last_epoch, 1.0
        if step < self.warmup_steps:
            factor = (step + 1) / (self.warmup_steps + 1)
        elif self.total_steps:
            progress = (step - self.warmup_steps) / max(self.total_steps - self.warmup_steps, 1)
            factor = (1 + math.cos(math.pi * min(progress, 1))) / 2
        return [factor * group.setdefault("initial_lr", group["lr"]) for group in self.optimizer.param_groups]

    def start(self, step: int, warmup_steps: int, total_steps: int | None) -> None:
        """Set the schedule's shape and the present rates. A run that is resumed for longer follows the longer cosine.

        Args:
            step: The number of optimiser steps so far.
            warmup_steps: The steps of the rise.
            total_steps: The step at which the cosine reaches zero, or None to hold the rate.
        """
        self.last_epoch, self.warmup_steps, self.total_steps = step, warmup_steps, total_steps
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """Save the place in the schedule, but not its length, which a resumed run may change.

        Returns:
            The step.
        """
        return {"last_epoch": self.last_epoch}
