"""BatchNorm statistics that belong to the final weights."""

import copy
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import nn

from asd.training.batch import as_batch, clips_of

_LAYERS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
_CLIPS, _MOST_BATCHES = 1024, 32


class RecomputeBatchNorm(Callback):
    """Measures BatchNorm's statistics again, on about 1,000 training clips, whenever the weights are going to be kept.

    The running averages lag behind the weights, and after a short fit they still hold part of their initial values.
    If a callback monitors a figure, any epoch may turn out to be the last or the best, so this is done after each one.

    Args:
        last_epochs: Do this at the end of each of this many last epochs.
    """

    def __init__(self, last_epochs: int = 1) -> None:
        self.last_epochs = last_epochs
        self.modes: dict[nn.Module, bool] = {}
        """Whether each of the task's modules is in training mode during a training step."""
        self.fresh = False
        """Whether the statistics were measured after the latest batch."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Note the modules' modes, which validation changes. See `Callback.on_train_epoch_start`."""
        self.modes = {module: module.training for module in pl_module.modules()}

    on_train_start = on_train_epoch_start

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Recompute before a validation and checkpoint that may be kept. See `Callback.on_train_batch_end`."""
        self.fresh = False
        ends_epoch = trainer.is_last_batch or batch_idx + 1 >= trainer.num_training_batches
        epochs_left = (trainer.max_epochs or -1) - trainer.current_epoch
        monitored = any(getattr(other, "monitor", None) for other in _callbacks(trainer, Callback))
        kept = monitored or trainer.should_stop or 0 < epochs_left <= self.last_epochs
        if (ends_epoch and kept) or _stops(trainer) or 0 < trainer.max_steps <= trainer.global_step:
            self._recompute(trainer, pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Recompute if this validation has stopped the fit within an epoch. See `Callback.on_validation_end`."""
        if self.modes and _stops(trainer) and not self.fresh:
            self._recompute(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Recompute if the epoch's end has stopped the fit or moved the average. See `Callback.on_train_epoch_end`."""
        moved = any(a.should_update(epoch_idx=trainer.current_epoch) for a in _callbacks(trainer, WeightAveraging))
        if (self.fresh and moved) or (trainer.should_stop and not self.fresh):
            self._recompute(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Recompute for the weights that `StochasticWeightAveraging` has put in place. See `Callback.on_train_end`."""
        if _callbacks(trainer, StochasticWeightAveraging):
            self._recompute(trainer, pl_module)

    def _recompute(self, trainer: Trainer, task: Any) -> None:
        present = {module: module.training for module in self.modes}
        for module, mode in self.modes.items():
            module.training = mode
        self._measure(trainer, task)
        for averaging in _callbacks(trainer, WeightAveraging):
            averaging.on_validation_epoch_start(trainer, task)  # swaps the averaged weights and buffers in
            self._measure(trainer, task)
            averaging.on_validation_epoch_end(trainer, task)
        for module, mode in present.items():
            module.training = mode
        self.fresh = True

    def _measure(self, trainer: Trainer, task: Any) -> None:
        layers = {m: m.momentum for m in task.modules() if isinstance(m, _LAYERS) and m.training}
        if not layers:
            return
        for layer in layers:
            layer.reset_running_stats()
            layer.momentum = None  # a plain mean over the batches
        clips = 0
        with torch.no_grad(), torch.compiler.set_stance("force_eager"), trainer.precision_plugin.forward_context():
            # The copy leaves the loader's place in the epoch as it is.
            for number, batch in enumerate(copy.copy(trainer.train_dataloader), 1):  # type: ignore[arg-type]
                task.seeded_losses(trainer.strategy.batch_to_device(batch))
                clips += len(clips_of(as_batch(batch)))
                if clips >= _CLIPS or number == _MOST_BATCHES:
                    break
        for layer, momentum in layers.items():
            layer.momentum = momentum


def _callbacks(trainer: Trainer, kind: type) -> list[Any]:
    return [other for other in trainer.callbacks if isinstance(other, kind)]  # type: ignore[attr-defined]


def _stops(trainer: Trainer) -> bool:
    """Lightning trains on after `should_stop` until `min_epochs` and `min_steps` are reached."""
    long_enough = trainer.current_epoch >= (trainer.min_epochs or 0) and trainer.global_step >= (trainer.min_steps or 0)
    return trainer.should_stop and long_enough
