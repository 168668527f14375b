"""Getting the weights of `StochasticWeightAveraging` into the checkpoint."""

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint


class SaveAveragedWeights(Callback):
    """Writes the last checkpoint again when training ends.

    Lightning puts the averaged weights in place only after the last optimiser step, when `ModelCheckpoint` has already
    saved. A checkpoint that was picked by a monitored figure is left as it is.
    """

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Replace the files that stand for the end of the run. See `Callback.on_train_end`."""
        for saver in trainer.checkpoint_callbacks:
            if isinstance(saver, ModelCheckpoint):
                for path in filter(None, [saver.last_model_path, "" if saver.monitor else saver.best_model_path]):
                    trainer.save_checkpoint(path, weights_only=saver.save_weights_only)
