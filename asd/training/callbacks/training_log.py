"""Logging the training's losses, learning rate and gradient norm."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.optim import Optimizer


class TrainingLog(Callback):
    """Logs each epoch's means under `train/`, and every `log_every_n_steps` steps that step's figures under `step/`.

    The other steps only add to a sum on the device, so they need no synchronisation and no logging call.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.sums: Tensor | None = None
        self.steps = 0

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start new sums. See `Callback.on_train_epoch_start`."""
        self.sums, self.steps = None, 0

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Optimizer) -> None:
        """Log the step's learning rate and unclipped gradient norm. See `Callback.on_before_optimizer_step`."""
        self.rate = float(optimizer.param_groups[0]["lr"])
        if _is_logged(trainer, trainer.global_step + 1):
            norm = get_total_norm([weight.grad for weight in pl_module.parameters() if weight.grad is not None])
            pl_module.log_dict({"step/lr": self.rate, "step/gradient_norm": norm}, on_step=True, on_epoch=False)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        """Add the step's figures to the sums. See `Callback.on_train_batch_end`."""
        figures = {"loss": outputs["loss"].detach() * trainer.accumulate_grad_batches, **outputs["figures"]}
        values = torch.stack(list(figures.values()))
        self.names, self.steps = list(figures), self.steps + 1
        self.sums = values if self.sums is None else self.sums + values
        if _is_logged(trainer, trainer.global_step):
            pl_module.log_dict({f"step/{name}": v for name, v in figures.items()}, on_step=True, on_epoch=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Log the means, and the epoch's last learning rate. See `Callback.on_train_epoch_end`."""
        if self.sums is not None:
            means = {f"train/{name}": value for name, value in zip(self.names, self.sums / self.steps, strict=True)}
            pl_module.log("train/loss", means.pop("train/loss"), prog_bar=True, sync_dist=True)
            pl_module.log_dict(means | {"train/lr": getattr(self, "rate", 0.0)}, sync_dist=True)


def _is_logged(trainer: Trainer, steps_done: int) -> bool:
    return bool(trainer.loggers and trainer.log_every_n_steps and steps_done % trainer.log_every_n_steps == 0)  # type: ignore[attr-defined]
