"""Loggers: CSV always, and TensorBoard or Weights & Biases when asked for."""

import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from asd.errors import AsdError, missing_extra

Tracker = Literal["tensorboard", "wandb", "wandb-online"]

OFFLINE_ENVIRONMENT = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
"""Keeps a `WandbLogger` from the user's own config from sending anything, unless they set these themselves."""


def attach_loggers(trainer: Trainer, root: str | None, trackers: Sequence[Tracker], group: str | None) -> None:
    """Put a CSVLogger first, since the first logger names the run's folder, and add the trackers after it.

    Args:
        trainer: It is changed in place. One without any logger is left so.
        root: Where runs' folders go. By default it is the Trainer's own.
        trackers: The trackers to add.
        group: The run's group in Weights & Biases.
    """
    if not trainer.loggers or trainer.fast_dev_run:  # type: ignore[attr-defined]
        return
    csv = next((logger for logger in trainer.loggers if isinstance(logger, CSVLogger)), None)
    csv = csv or CSVLogger(root or trainer.default_root_dir)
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


@contextmanager
def closing_trackers() -> Iterator[None]:
    """End the Weights & Biases run that the block opens. Lightning leaves it open, and the next fit would join it.

    Yields:
        Nothing. A run that the caller had open stays open.
    """
    callers_run = getattr(sys.modules.get("wandb"), "run", None)
    try:
        yield
    finally:
        if (wandb := sys.modules.get("wandb")) and wandb.run and not callers_run:
            wandb.finish()
            wandb.teardown()  # or it would remember the offline mode


def check_trackers(trackers: Sequence[str]) -> None:
    """Refuse a tracker that is not installed, or that would prompt for a key.

    Args:
        trackers: The trackers that are asked for.
    """
    for tracker in trackers:
        if not importlib.util.find_spec(tracker.removesuffix("-online")):
            raise missing_extra(f"--track {tracker}", "tracking")
    if "wandb-online" in trackers or os.environ.get("WANDB_MODE") == "online":
        files = [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]
        paths = [Path(name).expanduser() for name in files]
        if not (os.environ.get("WANDB_API_KEY") or any(p.is_file() and b"wandb" in p.read_bytes() for p in paths)):
            raise AsdError("Weights & Biases online needs a key: run `wandb login` or set WANDB_API_KEY")
