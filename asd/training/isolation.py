"""Running Lightning's command line inside the user's process, without changing its global state."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lightning.pytorch.utilities.seed import isolate_rng

from asd.training.slurm import IGNORE_SLURM
from asd.training.tracking import OFFLINE_ENVIRONMENT, closing_trackers

_NOT_ADVICE = (
    "does not have many workers",
    "smaller than the logging interval",
    "Total length of",
    "LeafSpec",
    "exists and is not empty",
    "module.s. in eval mode",
    "args parameter is intended to run from within Python",
    "overrides the configure_model",
    "Experiment logs directory",
    "`srun` command is available",
)
"""Lightning's warnings about things that asd does on purpose."""


@contextmanager
def isolated(alone: bool = False) -> Iterator[None]:
    """Keep Weights & Biases offline and Lightning's needless warnings quiet, for this block only.

    Args:
        alone: The process is no task of a distributed fit, even inside a SLURM allocation.

    Yields:
        Nothing. Afterwards the random number generators, the environment and the log filters are as they were.
    """
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for text in _NOT_ADVICE:
            warnings.filterwarnings("ignore", f".*{text}.*")
        logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
        logger.addFilter(_is_no_advertisement)
        stack.callback(logger.removeFilter, _is_no_advertisement)

        stack.callback(_restore_environment, dict(os.environ))
        os.environ.update(OFFLINE_ENVIRONMENT | os.environ | (IGNORE_SLURM if alone else {}))
        generators = isolate_rng()
        generators.__enter__()
        stack.callback(generators.__exit__, None, None, None)  # by itself it restores nothing after an error
        stack.enter_context(closing_trackers())
        yield


def _is_no_advertisement(record: logging.LogRecord) -> bool:
    return "Tip: For seamless" not in record.getMessage()


def _restore_environment(earlier: dict[str, str]) -> None:
    for name in os.environ.keys() - earlier.keys():
        del os.environ[name]
    os.environ.update(earlier)
