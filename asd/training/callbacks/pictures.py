"""Pictures for the loggers that take them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger

from asd.evaluation import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def takes_pictures(trainer: Trainer) -> bool:
    """Tell whether drawing is worth the time.

    Args:
        trainer: The Trainer.

    Returns:
        Whether it logs to TensorBoard or Weights & Biases.
    """
    return any(isinstance(logger, TensorBoardLogger | WandbLogger) for logger in trainer.loggers)


def log_pictures(trainer: Trainer, figures: Mapping[str, "Figure"]) -> None:
    """Send figures to TensorBoard and Weights & Biases.

    Args:
        trainer: The Trainer.
        figures: The figures by name.
    """
    from asd.evaluation.plots import pixels

    for name, figure in figures.items():
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):
                logger.log_image(name, [pixels(figure)])
            elif isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(name, pixels(figure), trainer.global_step, dataformats="HWC")


def log_test_pictures(trainer: Trainer, outcomes: Sequence[Outcome], embeddings: np.ndarray) -> None:
    """Log each machine's ROC curves, score distributions and map of the test clips' embeddings.

    Args:
        trainer: The Trainer.
        outcomes: The test clips' labels and scores.
        embeddings: One row for each of them.
    """
    if not takes_pictures(trainer):
        return
    from asd.evaluation import plots

    for machine in sorted({outcome.machine for outcome in outcomes}):
        rows = [index for index, outcome in enumerate(outcomes) if outcome.machine == machine]
        own = [outcomes[index] for index in rows]
        kinds = ["anomaly" if outcome.anomaly else "normal" for outcome in own]
        figures = {
            f"roc/{machine}": plots.roc_curves(own),
            f"scores/{machine}": plots.score_histogram([outcome.score for outcome in own], kinds),
            f"embeddings/{machine}": plots.embedding_map(embeddings[rows], kinds),
        }
        log_pictures(trainer, figures)
