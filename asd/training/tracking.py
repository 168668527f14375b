"""Loggers: CSV always, and TensorBoard or Weights & Biases when asked for."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from asd.errors import AsdError, missing_extra

Tracker = Literal["tensorboard", "wandb", "wandb-online"]


def attach_loggers(trainer: Trainer, trackers: Sequence[Tracker], group: str | None) -> None:
    """Put a CSVLogger first, since the first logger names the run's folder, and add the trackers after it."""
    if not trainer.loggers:  # --trainer.logger false
        return
    csv = next((logger for logger in trainer.loggers if isinstance(logger, CSVLogger)), None)
    csv = csv or CSVLogger(trainer.default_root_dir)
    loggers: list[Logger] = [csv, *(logger for logger in trainer.loggers if logger is not csv)]
    check_trackers(trackers)
    if "tensorboard" in trackers:
        loggers.append(TensorBoardLogger(csv.save_dir, csv.name, csv.version))
    if "wandb" in trackers or "wandb-online" in trackers:
        mode = "online" if "wandb-online" in trackers else "offline"
        name = os.path.basename(csv.save_dir) if group else None
        loggers.append(
            WandbLogger(name, csv.log_dir, project=os.environ.get("WANDB_PROJECT", "asd"), group=group, mode=mode)
        )
    trainer.loggers = loggers


def finish_trackers() -> None:
    """Lightning leaves the Weights & Biases run open, and the next fit in this process would join it."""
    if (wandb := sys.modules.get("wandb")) and wandb.run:
        wandb.finish()


def check_trackers(trackers: Sequence[str]) -> None:
    """Also keeps a WandbLogger from the user's own config offline and quiet, unless they set WANDB_MODE."""
    os.environ.setdefault("WANDB_MODE", "offline")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    for tracker in trackers:
        if not importlib.util.find_spec(tracker.removesuffix("-online")):
            raise missing_extra(f"--track {tracker}", "tracking")
    if "wandb-online" in trackers or os.environ["WANDB_MODE"] == "online":
        netrc = os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))
        logged_in = os.path.isfile(netrc) and b"wandb" in Path(netrc).read_bytes()
        if not (os.environ.get("WANDB_API_KEY") or logged_in):
            raise AsdError("Weights & Biases online needs a key: run `wandb login` or set WANDB_API_KEY")
