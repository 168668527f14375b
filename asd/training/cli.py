"""`asd fit`, `validate`, `test` and `predict`: Lightning's own command line."""

import json
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities.exceptions import SIGTERMException

from asd.errors import AsdError
from asd.training import checkpoints
from asd.training.data import ClipDataModule
from asd.training.tasks.base import Task
from asd.training.tracking import Tracker, attach_loggers, finish_trackers

TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "logger": True,
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,  # the DataModule shares out its own batches
}
_NOT_ADVICE = (
    "does not have many workers",
    "smaller than the logging interval",
    "Total length of",
    "LeafSpec",
    "exists and is not empty",
    "have no `validation_step`",
    "module.s. in eval mode",
)


class _SaveConfig(SaveConfigCallback):
    """Also gives the config to the trackers."""

    def save_config(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        config = json.loads(self.parser.dump(self.config, format="json", skip_none=False))
        for logger in trainer.loggers:
            logger.log_hyperparams(config)


class AsdCLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--track", type=Tracker, nargs="*", default=[], help="Trackers beside the CSV log.")
        parser.add_argument("--group", type=str | None, help="The run's group in Weights & Biases.")

    def _parse_ckpt_path(self) -> None:
        """Lightning's own reads hyperparameters, of which tasks save none, and meets a bad file with a traceback."""
        path = self.config[self.config.subcommand].get("ckpt_path")
        if path is None and self.config.subcommand != "fit":
            raise AsdError(f"{self.config.subcommand} needs a fit's checkpoint: give --ckpt_path")
        if path not in (None, "last", "best", "hpc") and "://" not in str(path):
            checkpoints.load(Path(path))

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        config = self.config[str(self.subcommand)]
        if config.trainer.precision is None and self.subcommand == "fit":
            config.trainer.precision = kwargs["precision"] = best_precision(config.trainer.accelerator)
        if config.trainer.logger is True:
            kwargs["logger"] = CSVLogger(config.trainer.default_root_dir)
        trainer = super().instantiate_trainer(**kwargs)
        attach_loggers(trainer, config.track, config.group)
        return trainer


def best_precision(accelerator: object) -> str:
    """bfloat16 where the device computes in it. Emulating it is slower than float32."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = accelerator in ("auto", "cpu") and torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native else "32-true"


def _is_no_advertisement(record: logging.LogRecord) -> bool:
    return "Tip: For seamless" not in record.getMessage()


def run(arguments: Sequence[str]) -> AsdCLI:
    """Run one of the four commands, given as on the command line."""
    with warnings.catch_warnings(), mock.patch.object(sys, "argv", [sys.argv[0], *arguments]):
        for text in _NOT_ADVICE:
            warnings.filterwarnings("ignore", f".*{text}.*")
        logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_no_advertisement)
        try:
            return AsdCLI(
                Task,
                ClipDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                seed_everything_default=0,
                save_config_callback=_SaveConfig,
                trainer_defaults=TRAINER_DEFAULTS,
                parser_kwargs={"prog": "asd"},
            )
        except SIGTERMException:  # Lightning would exit with status 0, as if the fit were finished
            raise SystemExit(128 + signal.SIGTERM) from None
        finally:
            finish_trackers()
