"""The weights of the last epochs, whose scores are averaged."""

import copy
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from safetensors.torch import load_file

from asd.detector.networks import serialise
from asd.files import replacing, share
from asd.training.checkpoints import KEY, SNAPSHOTS, snapshot_files


class LastEpochs(Callback):
    """Keeps a snapshot of each of the last `count` epochs beside the checkpoints, which refer to them by name.

    Averaging scores is not the same as averaging weights, so new audio is run through every snapshot.
    """

    def __init__(self, count: int = 10) -> None:
        self.count = count
        self.files: list[Path] = []

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.is_last_batch:  # a run that resumes from this very step never reaches the epoch's end
            self._snapshot(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_last_batch:  # stopped early
            self._snapshot(trainer, pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit":
            self._load(pl_module)

    def on_test_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._load(pl_module)

    def on_predict_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._load(pl_module)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """A resumed run may have a folder of its own, which must be complete by itself."""
        pl_module.snapshots = ()
        moved = [_folder(trainer) / file.name for file in self.files]
        for old, new in zip(self.files, moved, strict=True):
            if trainer.is_global_zero and old.resolve() != new.resolve():
                share(old, new)
        self.files = moved

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._prune(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(KEY, {})[SNAPSHOTS] = [file.name for file in self.files]

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self.files = snapshot_files(Path(str(trainer.ckpt_path)), checkpoint[KEY].get(SNAPSHOTS, []))

    def _snapshot(self, trainer: Trainer, task: Any) -> None:
        self._prune(trainer)  # one epoch late, since the checkpoint on disk needs its snapshots until it is replaced
        file = _folder(trainer) / f"epoch-{trainer.current_epoch:04d}.safetensors"
        self.files = [*(other for other in self.files if other != file), file][-self.count :]
        if trainer.is_global_zero:
            with replacing(file) as temporary:
                temporary.write_bytes(serialise(task.network.state_dict()))

    def _prune(self, trainer: Trainer) -> None:
        """Snapshots stay while an earlier checkpoint that the user keeps may refer to them."""
        keeps_earlier = any(
            getattr(callback, "monitor", None) or getattr(callback, "save_top_k", 1) not in (0, 1)
            for callback in trainer.checkpoint_callbacks
        )
        if trainer.is_global_zero and not keeps_earlier:
            for file in set(_folder(trainer).glob("epoch-*.safetensors")) - set(self.files):
                file.unlink()

    def _load(self, task: Any) -> None:
        task.snapshots = [copy.deepcopy(task.network).eval() for _ in self.files]
        for network, file in zip(task.snapshots, self.files, strict=True):
            network.load_state_dict(load_file(file))


def _folder(trainer: Trainer) -> Path:
    beside = getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir
    return Path(beside).absolute() / SNAPSHOTS
