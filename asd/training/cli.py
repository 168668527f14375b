"""`asd fit`, `validate`, `test` and `predict`: Lightning's own command line."""

import json
import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from pydoc import locate
from typing import Any, NoReturn

import torch
import yaml
from jsonargparse.typing import register_type
from lightning import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks.timer import Interval
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from asd import shipped
from asd.detector.device import choose_device
from asd.errors import AsdError
from asd.files import write_text
from asd.parser_errors import concise
from asd.training import checkpoints, slurm
from asd.training.dotted import with_dotted_settings
from asd.training.isolation import isolated
from asd.training.tasks.base import Task
from asd.training.tracking import Tracker, attach_loggers

_TRAINER_DEFAULTS = {"default_root_dir": "runs", "num_sanity_val_steps": 0}
_LOG_EVERY = 10

# The default `interval` of Lightning's Timer is an enum, which the saved config could not hold otherwise.
yaml.SafeDumper.add_representer(Interval, lambda dumper, interval: dumper.represent_str(interval.value))
# The same holds for the default `device` of StochasticWeightAveraging, which is a `torch.device`.
register_type(torch.device, deserializer_exceptions=(RuntimeError, TypeError, ValueError))


class _SaveConfig(SaveConfigCallback):
    """Also gives the config to the trackers."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        # jsonargparse garbles a name where a function is also allowed, such as ModelPruning's `pruning_fn`.
        path = Path(trainer.log_dir or "") / self.config_filename
        if trainer.is_global_zero and path.is_file():
            text = path.read_text(encoding="utf-8")
            if (mended := re.sub(r"Unable to serialize instance (\w+)$", r"\1", text, flags=re.MULTILINE)) != text:
                write_text(path, mended)

    def save_config(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        config = json.loads(self.parser.dump(self.config, format="json", skip_none=False))
        for logger in trainer.loggers:
            logger.log_hyperparams(config)


class _Parser(LightningArgumentParser):
    """Gives a mistake's cause without the list of every option."""

    def print_usage(self, file: Any = None) -> None:
        pass

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        super().error(concise(message), ex)


class AsdCLI(LightningCLI):
    """A LightningCLI with trackers, whose data is a `ClipDataModule` unless another class is named."""

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """Add `--track`, `--group` and `--include`. See `LightningCLI.add_arguments_to_parser`."""
        parser.add_argument("--track", type=Tracker, nargs="*", default=[], help="Trackers beside the CSV log.")
        parser.add_argument("--group", type=str | None, help="The run's group in Weights & Biases.")
        parser.add_argument(
            "--include", type=str | list[str] | None, help="In a config: the configs that it builds on."
        )
        parser.epilog = (
            "--set KEY=VALUE is the same as --KEY=VALUE. A number picks from a list: model.objectives.1.weight"
        )
        parser.set_defaults({"data": {"class_path": "asd.training.ClipDataModule"}})

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        """Parse, and check the checkpoint before Lightning reads it. See `LightningCLI.parse_arguments`."""
        super().parse_arguments(parser, with_dotted_settings(parser, args) if isinstance(args, list) else args)
        config = self.config[self.config.subcommand]
        config.include = None  # the saved config stands alone
        path = config.get("ckpt_path")
        if path is None and self.config.subcommand != "fit":
            raise AsdError(f"{self.config.subcommand} needs a fit's checkpoint: give --ckpt_path")
        if path not in (None, "last", "best", "hpc") and "://" not in str(path):
            checkpoints.load(Path(path))

    def before_instantiate_classes(self) -> None:
        """Hand `--optimizer` and `--lr_scheduler` to a task, which makes them once its network is built."""
        config = self.config[str(self.subcommand)]
        model = locate(config.model.class_path)
        if isinstance(model, type) and issubclass(model, Task):
            for name in "optimizer", "lr_scheduler":
                if config.get(name):
                    config.model.init_args[name], config[name] = config[name], None

    def instantiate_classes(self) -> None:
        """Make the objects. jsonargparse wraps a constructor's refusal in a ValueError, so it is taken out again."""
        try:
            super().instantiate_classes()
        except ValueError as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, AsdError | MisconfigurationException):
                cause = cause.__cause__
            if cause is None:
                raise
            raise cause from None

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Make the Trainer, with a device that works, the best precision for it, and the loggers.

        Args:
            **kwargs: Arguments in place of the config's.

        Returns:
            The Trainer.
        """
        config = self.config[str(self.subcommand)]
        trainer = config.trainer
        if trainer.accelerator == "auto" and torch.cuda.is_available():
            kwargs["accelerator"] = choose_device().type
        if trainer.precision is None and not trainer.plugins and self.subcommand == "fit":
            trainer.precision = kwargs["precision"] = best_precision(kwargs.get("accelerator", trainer.accelerator))
        if not trainer.barebones:
            kwargs["log_every_n_steps"] = _LOG_EVERY if trainer.log_every_n_steps is None else trainer.log_every_n_steps
            if trainer.logger in (None, True):
                kwargs["logger"] = CSVLogger(trainer.default_root_dir)
        slurm.choose_launcher(trainer.devices, trainer.num_nodes)
        if requeueable := self.subcommand == "fit" and SLURMEnvironment.detect():
            folder = slurm.requeue_folder(trainer.default_root_dir, self.parser.dump(self.config))
            kwargs["default_root_dir"] = folder
            if any(folder.glob("hpc_ckpt_*")):  # this job has come further than the checkpoint that it started from
                self.config_init.fit.ckpt_path = "hpc"
        try:
            made = super().instantiate_trainer(**kwargs)
        except (ValueError, RuntimeError, ImportError) as error:
            raise AsdError(f"trainer: {error}") from None
        if requeueable and not trainer.plugins:
            made.strategy.checkpoint_io = slurm.WithSnapshots(self.model)
        attach_loggers(made, trainer.default_root_dir, config.track, config.group)
        return made


def best_precision(accelerator: object) -> str:
    """Choose bfloat16 where the device computes in it. Emulating it is slower than float32.

    Args:
        accelerator: The Trainer's setting.

    Returns:
        The Trainer's `precision`.
    """
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = accelerator in ("auto", "cpu") and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bf16-mixed" if native else "32-true"


def run(arguments: Sequence[str], alone: bool = False) -> AsdCLI:
    """Run one of the four commands.

    Args:
        arguments: The command and its options, as on the command line.
        alone: The process is no task of a distributed fit, even inside a SLURM allocation.

    Returns:
        The finished command line, with its `model`, `datamodule` and `trainer`.
    """
    with isolated(alone):
        try:
            return AsdCLI(
                LightningModule,
                LightningDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                seed_everything_default=0,
                save_config_callback=_SaveConfig,
                trainer_defaults=_TRAINER_DEFAULTS,
                parser_class=_Parser,
                parser_kwargs={"prog": "asd"},
                args=list(_with_config_files(arguments)),
            )
        except MisconfigurationException as error:
            raise AsdError(str(error)) from None
        except SIGTERMException:  # Lightning would exit with status 0, as if the fit were finished
            raise SystemExit(128 + signal.SIGTERM) from None


def _with_config_files(arguments: Sequence[str]) -> Iterator[str]:
    """Replace each `--config NAME` by the files that it stands for: what it includes, and then itself."""
    words = iter(arguments)
    for word in words:
        option, _, value = word.partition("=")
        if option not in ("--config", "-c") or not (value := value or next(words, "")):
            yield word
        elif "{" in value or _is_other_file(Path(value)):
            yield f"--config={value}"
        else:
            yield from (f"--config={path}" for path in shipped.layers(shipped.find(value, "models"), "models"))


def _is_other_file(path: Path) -> bool:
    """Lightning also reads JSON files and pipes."""
    return path.exists() and not path.is_dir() and path.suffix.lower() not in (".yaml", ".yml")
