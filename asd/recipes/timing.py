"""Estimating how long fits take, from a few timed training steps."""

import logging
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from lightning import Callback, Trainer

from asd.recipes.fits import Fit
from asd.training.cli import best_precision
from asd.training.isolation import isolated

log = logging.getLogger(__name__)

_MOST_STEPS, _ENOUGH_SECONDS = 8, 1.0  # after the first step, which warms up


class _TimedError(Exception):
    """Ends the fit at once, without the work that a finished one does."""


class _Stopwatch(Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """A fit decodes a cached clip once, so the timed steps must not pay for that."""
        loader: Any = trainer.train_dataloader
        reader, batches = loader.dataset.reader, loader.dataset
        if sum(reader.sizes) <= reader.room:
            for step in range(_MOST_STEPS + 1):
                reader.decode(batches.draws(step))

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        outputs["loss"].item()  # waits for the device
        self.ends.append(time.perf_counter())
        if len(self.ends) > _MOST_STEPS or self.ends[-1] - self.ends[0] > _ENOUGH_SECONDS:
            raise _TimedError


def training_seconds(fits: Sequence[Fit], device: torch.device) -> list[float | None]:
    """Time a few steps of each member's first fit, and scale them to every fit's number of steps.

    Args:
        fits: The fits. Nothing of them is written.
        device: Where the steps run.

    Returns:
        For each fit its seconds, which are 0 if it is done and None if its length is not set. Validation, and an
            encoder that is yet to be pre-trained, are not counted.
    """
    per_step: dict[str, float] = {}
    for fit in (fit for fit in fits if not fit.done and fit.steps):
        if fit.config.member not in per_step:
            log.info("Timing a few steps of %s.", fit.config.member)
            per_step[fit.config.member] = _step_seconds(fit, device)
    return [0 if fit.done else fit.steps and fit.steps * per_step[fit.config.member] for fit in fits]


def _step_seconds(fit: Fit, device: torch.device) -> float:
    watch, logger = _Stopwatch(), logging.getLogger("lightning.pytorch")
    level, data = logger.level, fit.config.datamodule()
    data.use_windows(fit.data.used_sections)
    data.validate = False
    precision: Any = fit.config.precision or best_precision(device.type)
    logger.setLevel(logging.ERROR)
    try:
        with isolated(alone=True), tempfile.TemporaryDirectory() as scratch, suppress(_TimedError):
            Trainer(
                accelerator=device.type,
                devices=[device.index] if device.index else 1,
                precision=precision,
                max_epochs=1000,
                callbacks=[watch],
                default_root_dir=scratch,
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            ).fit(fit.config.task(), datamodule=data)
    finally:
        logger.setLevel(level)
    return (watch.ends[-1] - watch.ends[0]) / (len(watch.ends) - 1)
