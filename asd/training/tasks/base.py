"""What every task shares: when its network is built, its optimiser and its steps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import BaseFinetuning, ModelPruning, StochasticWeightAveraging
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor
from torch.optim import lr_scheduler as schedulers

from asd.errors import AsdError
from asd.training.batch import Batch, DataSummary, Requirements, ServesTasks, as_batch
from asd.training.callbacks.averaging import SaveAveragedWeights
from asd.training.callbacks.held_out_log import HeldOutLog
from asd.training.callbacks.training_log import TrainingLog
from asd.training.optimisation import WarmupSchedule, group_parameters, use_fused_kernels


class Losses(NamedTuple):
    """One batch's loss, and the figures that are logged beside it, such as its terms and the accuracy."""

    total: Tensor
    figures: dict[str, Tensor]


class Task(LightningModule):
    """A method of training on normal clips.

    Args:
        optimizer: The optimiser's class and settings. By default it is Adam.
        lr: A learning rate in place of the optimiser's own. Lightning's Tuner sets this.
        schedule: After the warm-up, keep the learning rate `constant` or lower it to zero along a `cosine`.
        warmup: The steps over which the rate rises at the start. A number below 1 is a share of all steps.
        lr_scheduler: One of torch's schedulers, in place of `schedule` and `warmup`.
        lr_scheduler_interval: When `lr_scheduler` moves. By default each `epoch`, or each `step` for a cyclic one.
        parameter_groups: Options for some parameters, such as `[{match: "*.bias", weight_decay: 0}]`.
    """

    def __init__(
        self,
        optimizer: OptimizerCallable | None = None,
        lr: float | None = None,
        schedule: Literal["constant", "cosine"] = "constant",
        warmup: float = 0,
        lr_scheduler: LRSchedulerCallable | None = None,
        lr_scheduler_interval: Literal["epoch", "step"] | None = None,
        parameter_groups: list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__()
        if warmup < 0:
            raise AsdError(f"warmup must be at least 0, not {warmup}")
        if warmup and lr_scheduler:
            raise AsdError("warmup goes with `schedule`, not with `lr_scheduler`: set warmup to 0 or drop lr_scheduler")
        self.make_optimizer, self.lr, self.parameter_groups = optimizer or torch.optim.Adam, lr, parameter_groups or []
        self.schedule, self.warmup = schedule, warmup
        self.make_scheduler, self.scheduler_interval = lr_scheduler, lr_scheduler_interval
        self.is_built = False

    def requirements(self) -> Requirements:
        """Say what the task asks of its data.

        Returns:
            The sample rate and the labelling, and the classes once the network is built.
        """
        raise NotImplementedError

    def build(self, data: DataSummary) -> None:
        """Create the network, and set `is_built`.

        Args:
            data: The classes and the clips' shape.
        """
        raise NotImplementedError

    def losses(self, batch: Batch) -> Losses:
        """Compute the loss.

        Args:
            batch: A training or held-out batch.

        Returns:
            The loss and its terms.
        """
        raise NotImplementedError

    def connect(self, data: object) -> None:
        """Tell the data the task's requirements, and build the network if that has not been done.

        Args:
            data: A DataModule. If it does not serve tasks, the network is built without a summary of it.
        """
        if isinstance(data, ServesTasks):
            data.serve(self.requirements())
        if not self.is_built:
            self.build(data.summary() if isinstance(data, ServesTasks) else DataSummary())

    def configure_model(self) -> None:
        """Build the network, unless a checkpoint that is about to be scored will."""
        try:
            trainer = self.trainer
        except RuntimeError:  # `load_from_checkpoint` calls this without a Trainer
            return
        if trainer.precision not in ("32-true", "16-mixed", "bf16-mixed"):
            raise AsdError(
                f"the precision {trainer.precision} is not supported, since front ends and scores need float32; "
                "use 32-true, bf16-mixed or 16-mixed"
            )
        if trainer.state.fn == "fit" or not trainer.ckpt_path:
            self.connect(trainer.datamodule)  # type: ignore[attr-defined]

    def configure_callbacks(self) -> list[Callback]:
        """Add the task's own callbacks here, since a later `--config` would replace the Trainer's list.

        Returns:
            The callbacks.
        """
        present = self.trainer.callbacks  # type: ignore[attr-defined]
        # A Trainer that is used again still holds the callbacks that a task added for its earlier call.
        present[:] = [other for other in present if not type(other).__module__.startswith("asd.training.callbacks.")]
        if any(isinstance(other, StochasticWeightAveraging | BaseFinetuning | ModelPruning) for other in present):
            self.configure_model()  # these take the parameters in their `setup`, before Lightning would call it
        averages = any(isinstance(other, StochasticWeightAveraging) for other in present)
        return [TrainingLog(), HeldOutLog(), *[SaveAveragedWeights()] * averages]

    def configure_optimizers(self) -> Any:
        """Make the optimiser and its schedule.

        Returns:
            Lightning's dictionary of the two.
        """
        optimizer = self.make_optimizer(group_parameters(self.named_parameters(), self.parameter_groups))
        if optimizer.defaults.get("fused") and self.trainer.gradient_clip_val and "mixed" in self.trainer.precision:
            raise AsdError(
                "Lightning cannot clip under `fused: true`; leave it out, and asd picks fused kernels itself"
            )
        use_fused_kernels(optimizer)
        if self.lr is not None:
            for group in optimizer.param_groups:
                group["lr"] = self.lr if group["lr"] == optimizer.defaults["lr"] else group["lr"]

        if self.make_scheduler:
            scheduler = self.make_scheduler(optimizer)
            cyclic = isinstance(scheduler, schedulers.OneCycleLR | schedulers.CyclicLR)
            interval = self.scheduler_interval or ("step" if cyclic else "epoch")
            config: dict[str, Any] = {"scheduler": scheduler, "interval": interval}
            if isinstance(scheduler, schedulers.ReduceLROnPlateau):
                config["monitor"] = getattr(scheduler, "monitor", "train/loss")
            return {"optimizer": optimizer, "lr_scheduler": config}
        if self.schedule == "constant" and not self.warmup:
            return {"optimizer": optimizer}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": WarmupSchedule(optimizer), "interval": "step"}}

    def on_train_start(self) -> None:
        """Set the schedule's length. Asking for the run's length any earlier would lose a resumed loader's position."""
        for config in self.trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, WarmupSchedule):
                total = self.trainer.estimated_stepping_batches
                if not 0 <= total < math.inf and (self.schedule == "cosine" or self.warmup < 1):
                    raise AsdError("this schedule needs the run's length: give max_epochs or max_steps")
                rise = round(self.warmup * total if self.warmup < 1 else self.warmup)
                config.scheduler.start(self.global_step, rise, int(total) if self.schedule == "cosine" else None)

    def seeded_losses(self, batch: Any) -> Losses:
        """Compute the loss, with the random numbers that follow from the batch's `seed` if it has one.

        Args:
            batch: Anything that `as_batch` takes.

        Returns:
            The loss and its terms.
        """
        batch = as_batch(batch)
        with seeded(batch.get("seed"), self.device):
            return self.losses(batch)

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Any]:
        """Train on one batch.

        Args:
            batch: Anything that `as_batch` takes.
            batch_idx: Its number in the epoch.

        Returns:
            The `loss`, and the `figures` that are logged beside it.
        """
        total, figures = self.seeded_losses(batch)
        return {"loss": total, "figures": figures}

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        """Compute the loss on held-out clips, which is logged as `val/loss`.

        Args:
            batch: Anything that `as_batch` takes.
            batch_idx: Its number.
            dataloader_idx: Its loader's number.

        Returns:
            The batch's `figures` and its number of `clips`.
        """
        total, figures = self.seeded_losses(batch)
        return {"figures": {"loss": total} | figures, "clips": len(as_batch(batch)["waveform"])}


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Give a block random numbers of its own, so that a resumed run repeats an unbroken one.

    Args:
        seed: Their seed. With None the block draws from the caller's.
        device: The device whose generator is seeded beside the CPU's.

    Yields:
        Nothing. The caller's random numbers are as they were afterwards.
    """
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] * on_gpu, enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
            if on_gpu:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
        yield
