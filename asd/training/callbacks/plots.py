"""Pictures for the loggers that take them."""

from collections.abc import Sequence

from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger
from torch import Tensor

from asd.evaluation import Outcome


def log_plots(trainer: Trainer, outcomes: Sequence[Outcome], embeddings: Tensor) -> None:
    """ROC curves, score distributions and an embedding map, for each machine."""
    loggers = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger | WandbLogger)]
    if not loggers:
        return
    from asd.evaluation import plots

    for machine in sorted({outcome.machine for outcome in outcomes}):
        rows = [index for index, outcome in enumerate(outcomes) if outcome.machine == machine]
        own = [outcomes[index] for index in rows]
        kinds = ["anomaly" if outcome.anomaly else "normal" for outcome in own]
        figures = {
            "roc": plots.roc_curves(own),
            "scores": plots.score_histogram([outcome.score for outcome in own], kinds),
            "embeddings": plots.embedding_map(embeddings[rows].numpy(), kinds),
        }
        for name, figure in figures.items():
            for logger in loggers:
                if isinstance(logger, WandbLogger):
                    logger.log_image(f"{name}/{machine}", [plots.pixels(figure)])
                else:
                    logger.experiment.add_image(
                        f"{name}/{machine}", plots.pixels(figure), trainer.global_step, dataformats="HWC"
                    )
