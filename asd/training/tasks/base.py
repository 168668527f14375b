"""What every task shares: its optimiser, and randomness that a resumed run repeats."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.cli import OptimizerCallable
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from asd.recordings import Window
from asd.scorers import Scorer
from asd.training.examples import Examples, Scope

if TYPE_CHECKING:
    from asd.training.data import ClipDataModule


class Task(LightningModule):
    """A way to learn from normal clips.

    Args:
        optimizer: The optimiser's class and settings.
        schedule: Keep the learning rate `constant`, or lower it to zero along a `cosine`, epoch by epoch.
    """

    hears_outliers: ClassVar[bool] = False
    """Whether the task trains on clips of machines and sections that it will not score."""
    sample_rate: int
    scorer: Scorer | None

    def __init__(
        self, optimizer: OptimizerCallable = torch.optim.Adam, schedule: Literal["constant", "cosine"] = "constant"
    ) -> None:
        super().__init__()
        self.make_optimizer, self.schedule = optimizer, schedule

    def choose_examples(self, windows: Sequence[Window], scope: Scope) -> Examples:
        """Pick and label what to train on, or say why this data will not do."""
        raise NotImplementedError

    def build(self, examples: Examples) -> None:
        """Create the network, now that the classes are known."""
        raise NotImplementedError

    def losses(self, batch: dict[str, Any]) -> tuple[Tensor, dict[str, Tensor]]:
        """The total, and its terms by name."""
        raise NotImplementedError

    @property
    def data(self) -> "ClipDataModule":
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage == "fit" and not list(self.parameters()):
            torch.manual_seed(self.data.seed)
            self.build(self.data.examples)
            self.to(memory_format=torch.channels_last)

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer([parameter for parameter in self.parameters() if parameter.requires_grad])
        epochs = self.trainer.max_epochs or -1

        def factor(epoch: int) -> float:
            return (1 + math.cos(math.pi * epoch / epochs)) / 2 if self.schedule == "cosine" and epochs > 0 else 1.0

        return {"optimizer": optimizer, "lr_scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, factor)}

    def on_train_start(self) -> None:
        self._norms = [(layer, layer.momentum) for layer in self.modules() if isinstance(layer, _BatchNorm)]

    def training_step(self, batch: dict[str, Any], batch_index: int) -> Tensor:
        place = [self.data.seed, self.current_epoch, batch_index, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))
        for layer, momentum in self._norms:  # a short fit must not keep part of BatchNorm's initial statistics
            layer.momentum = momentum and max(momentum, 2 / (self.global_step + 2))
        total, terms = self.losses(batch)
        size = len(batch["waveform"])
        self.log("train/loss", total, prog_bar=True, on_step=False, on_epoch=True, batch_size=size, sync_dist=True)
        logged = {f"train/{name}": value for name, value in terms.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=size, sync_dist=True)
        self.log(
            "train/lr",
            self.trainer.optimizers[0].param_groups[0]["lr"],
            on_step=False,
            on_epoch=True,
            batch_size=size,
            sync_dist=True,
        )
        return total
