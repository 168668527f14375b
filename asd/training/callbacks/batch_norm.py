"""BatchNorm statistics that belong to the final weights."""

import copy
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import nn

from asd.training.batch import as_batch

_LAYERS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
_CLIPS, _MOST_BATCHES = 1024, 32


class RecomputeBatchNorm(Callback):
    """Measures BatchNorm's statistics again, on about 1,000 training clips, whenever the weights are going to be kept.

    The running averages lag behind the weights, and after a short fit they still hold part of their initial values.

    Args:
        last_epochs: Do this at the end of each of this many last epochs.
    """

    def __init__(self, last_epochs: int = 1) -> None:
        self.last_epochs = last_epochs

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Recompute before the last validation and checkpoint. See `Callback.on_train_batch_end`."""
        ends_epoch = trainer.is_last_batch or batch_idx + 1 >= trainer.num_training_batches
        epochs_left = (trainer.max_epochs or -1) - trainer.current_epoch
        ends_run = trainer.should_stop or 0 < trainer.max_steps <= trainer.global_step
        if ends_run or (ends_epoch and 0 < epochs_left <= self.last_epochs):
            self._recompute(trainer, pl_module)

    def _recompute(self, trainer: Trainer, task: Any) -> None:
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
                clips += len(as_batch(batch)["waveform"])
                if clips >= _CLIPS or number == _MOST_BATCHES:
                    break
        for layer, momentum in layers.items():
            layer.momentum = momentum
