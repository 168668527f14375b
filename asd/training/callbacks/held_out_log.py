"""Logging the loss and accuracy on clips that are not trained on."""

from collections import Counter
from typing import Any

from lightning import Callback, LightningModule, Trainer

from asd.training.callbacks.ranks import from_all_ranks


class HeldOutLog(Callback):
    """Logs `val/loss`, its terms and `val/accuracy` as means over the clips that have targets, and likewise `test/`.

    The sums are exchanged once, at the end. A rank may get no such batch, and logging each step would then hang.
    """

    def __init__(self) -> None:
        self.sums: Counter[str] = Counter()

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        """Add a batch's figures to the sums. See `Callback.on_validation_batch_end`."""
        if outputs and "figures" in outputs:
            self.sums.update({name: outputs["clips"] * float(value) for name, value in outputs["figures"].items()})
            self.sums[""] += outputs["clips"]

    on_test_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Log the means. See `Callback.on_validation_epoch_end`."""
        total: Counter[str] = Counter()
        for sums in from_all_ranks(self.sums):
            total.update(sums)
        self.sums, clips, stage = Counter(), total.pop("", 0), "test" if trainer.testing else "val"
        pl_module.log_dict({f"{stage}/{name}": value / clips for name, value in total.items()}, sync_dist=True)

    on_test_epoch_end = on_validation_epoch_end
