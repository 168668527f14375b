"""The weights of the last epochs, whose scores are averaged."""

from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from asd.detector.tensors import serialise
from asd.files import replacing, share
from asd.training.checkpoints import KEY, SNAPSHOTS, snapshot_files


class LastEpochs(Callback):
    """Keeps a snapshot of each of the last epochs beside the checkpoints, which refer to them by name.

    Averaging scores is not the same as averaging weights, so new audio is run through every snapshot. Their files are
    listed in the task's `snapshots`.

    Args:
        count: How many to keep. With 1, there are none, and the checkpoint's own weights are used.
    """

    def __init__(self, count: int = 10) -> None:
        self.count = count

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Link a resumed run's snapshots into its own folder. See `Callback.on_train_start`."""
        moved = [_folder(trainer) / file.name for file in pl_module.snapshots]
        for old, new in zip(pl_module.snapshots, moved, strict=True):
            if trainer.is_global_zero and old.resolve() != new.resolve():
                share(old, new)
        pl_module.snapshots = moved

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        """Take the snapshot after the epoch's last batch. See `Callback.on_train_batch_end`."""
        if trainer.is_last_batch:  # a run that resumes from this batch never reaches the epoch's end
            self._snapshot(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Take the snapshot of an epoch that was cut short. See `Callback.on_train_epoch_end`."""
        if not trainer.is_last_batch:
            self._snapshot(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Delete the snapshots that the last checkpoint does not need. See `Callback.on_train_end`."""
        self._prune(trainer, pl_module)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Store the snapshots' file names. See `Callback.on_save_checkpoint`."""
        checkpoint.setdefault(KEY, {})[SNAPSHOTS] = [file.name for file in pl_module.snapshots]

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Find the snapshots beside the checkpoint. See `Callback.on_load_checkpoint`."""
        files = snapshot_files(Path(str(trainer.ckpt_path)), checkpoint) if self.count > 1 else []
        pl_module.snapshots = files[-self.count :]

    def _snapshot(self, trainer: Trainer, task: Any) -> None:
        if self.count == 1 or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        self._prune(trainer, task)  # one epoch late: the checkpoint on disk needs its snapshots until it is replaced
        file = _folder(trainer) / f"epoch-{trainer.current_epoch:04d}.safetensors"
        task.snapshots = [*(other for other in task.snapshots if other != file), file][-self.count :]
        if trainer.is_global_zero:
            state = task.network.state_dict()
            if task.compact:  # BatchNorm's variances can lie outside the range of half precision
                state |= {name: state[name].half() for name, value in task.network.named_parameters() if value.ndim > 1}
            with replacing(file) as temporary:
                temporary.write_bytes(serialise(state))

    def _prune(self, trainer: Trainer, task: Any) -> None:
        """Snapshots stay while an earlier checkpoint that the user keeps may refer to them."""
        keeps_earlier = any(
            getattr(callback, "monitor", None) or getattr(callback, "save_top_k", 1) not in (0, 1)
            for callback in trainer.checkpoint_callbacks
        )
        if self.count > 1 and trainer.is_global_zero and not keeps_earlier:
            for file in set(_folder(trainer).glob("epoch-*.safetensors")) - set(task.snapshots):
                file.unlink()


def _folder(trainer: Trainer) -> Path:
    beside = getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir
    return Path(beside).absolute() / SNAPSHOTS
