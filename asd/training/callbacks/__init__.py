"""The callbacks that a task adds to the Trainer."""

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging

from asd.errors import AsdError
from asd.training.callbacks.batch_norm import RecomputeBatchNorm
from asd.training.callbacks.diagnostics import Diagnostics
from asd.training.callbacks.kernels import Compile, PadNarrowMaps, WinogradConvolutions
from asd.training.callbacks.last_epochs import LastEpochs
from asd.training.callbacks.scoring import Scoring
from asd.training.data import ClipDataModule


def network_callbacks(trainer: Trainer, last_epochs: int, kernels: str) -> list[Callback]:
    """Choose the callbacks of a `NetworkTask`.

    Args:
        trainer: The Trainer, with its DataModule and the user's callbacks.
        last_epochs: The task's setting.
        kernels: The task's setting.

    Returns:
        The callbacks, in the order in which they must run.
    """
    present = trainer.callbacks  # type: ignore[attr-defined]
    if last_epochs > 1 and any(isinstance(other, WeightAveraging | StochasticWeightAveraging) for other in present):
        raise AsdError("last_epochs averages the scores of unaveraged weights; set it to 1 to average the weights")
    callbacks = [RecomputeBatchNorm(last_epochs), LastEpochs(last_epochs), PadNarrowMaps()]
    if kernels != "stock":
        callbacks.append(Compile() if kernels == "compiled" else WinogradConvolutions())
    if isinstance(trainer.datamodule, ClipDataModule):  # type: ignore[attr-defined]
        callbacks += [Scoring(), Diagnostics()]
    return callbacks
