"""The settings of one `asd fit`. After a recipe is resolved, only this module looks inside them."""

import hashlib
import json
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

import asd
from asd.data.noise_channel import NoiseChannel
from asd.errors import AsdError
from asd.parser_errors import concise
from asd.recipes.objects import instantiate
from asd.recipes.system import Member
from asd.settings import Settings, changed
from asd.training import ClipDataModule, Task
from asd.training.labels import Scope

_HARMLESS = {"model.scorer": None, "data.num_workers": 0, "data.cache_gb": 0, "trainer.enable_progress_bar": False}
"""Settings that do not change what is learned, so a fit is reused whatever they are."""
_DECIDE_WEIGHTS = ("audio", "data", "nn", "training")  # asd's packages
_FRAMEWORKS = {"asd", "torch", "lightning"}
_VALIDATIONS = 5  # per fit, unless the member says how often


@dataclass(frozen=True)
class FitConfig:
    """One member's settings for one machine, section or attribute."""

    name: str
    settings: Settings
    """`seed_everything`, `model`, `data` and `trainer`, as `asd fit` reads them."""
    member: str

    @classmethod
    def of(
        cls,
        name: str,
        member: Member,
        scope: Scope,
        attribute: str | None,
        audio: tuple[int | None, int, NoiseChannel, float | None],
        seed: int,
    ) -> "FitConfig":
        """Complete a member's settings.

        Args:
            name: The member's name.
            member: Its settings in the recipe.
            scope: The machine and section that this fit is for.
            attribute: The attribute that it classifies, if the member is repeated over them.
            audio: The sample rate, or None for features, then the channel, the noise channel and the recipe's window.
            seed: The fit's seed.

        Returns:
            The checked settings.
        """
        rate, channel, noise_channel, window = audio
        changes: Settings = {f"data.{key}": value for key, value in vars(scope).items() if value}
        changes |= {"data.channel": channel, "data.noise_channel": noise_channel, "data.window": window}
        changes["trainer.devices"] = member.trainer.get("devices", 1)
        if attribute:
            changes["model.attribute"] = attribute
        if rate and (frontend := (member.model or {}).get("init_args", {}).get("frontend")):
            inner = "spectrogram." if "spectrogram" in frontend.get("init_args", {}) else ""
            changes[f"model.frontend.{inner}sample_rate"] = rate
        title = " ".join(filter(None, [name, scope.machine, scope.section, attribute]))
        settings = changed(
            {"seed_everything": seed, **member.model_dump(include={"model", "data", "trainer"})}, changes
        )
        _check_trainer(json.dumps(settings["trainer"]), title)
        return cls(title, settings, name)

    @property
    def key(self) -> str:
        """The settings that affect the weights, as JSON. It is equal for equal fits, whatever their names."""
        return json.dumps(changed(self.settings, _HARMLESS), sort_keys=True)

    @property
    def epochs(self) -> int | None:
        """The Trainer's `max_epochs`."""
        return self.settings["trainer"].get("max_epochs")

    @property
    def most_steps(self) -> int:
        """The Trainer's `max_steps`, which is -1 if there is no limit."""
        return self.settings["trainer"].get("max_steps", -1)

    @property
    def precision(self) -> Any:
        """The Trainer's `precision`, or None if it is left to the device."""
        return self.settings["trainer"].get("precision")

    @property
    def placement(self) -> tuple[int, int]:
        """The devices per node, and the nodes."""
        return self.settings["trainer"]["devices"], self.settings["trainer"].get("num_nodes", 1)

    def task(self) -> Task:
        """Make the task.

        Returns:
            The task, whose network is not built yet.
        """
        return instantiate(Task, self.settings["model"], f"{self.name}: model")

    def datamodule(self) -> ClipDataModule:
        """Make the DataModule.

        Returns:
            The DataModule, which has no `root`.
        """
        settings = changed(self.settings, {"data.seed": self.settings["seed_everything"]})
        return instantiate(ClipDataModule, settings["data"], f"{self.name}: data")

    def code_digests(self) -> list[str]:
        """Hash the source that decides the weights: asd's own, and that of every other package that is named.

        Returns:
            One hash for each package. It is called after `task`, which imports them.
        """
        named = set(re.findall(r'"class_path": "(\w+)\.', self.key)) - _FRAMEWORKS
        modules = [sys.modules[name] for name in sorted(named) if name in sys.modules]
        places = [place for module in modules for place in getattr(module, "__path__", None) or [module.__file__]]
        own = [Path(asd.__file__).parent / package for package in _DECIDE_WEIGHTS]
        return [*map(_own_source_digest, own), *(_source_digest(Path(place)) for place in places if place)]

    def with_encoder(self, folder: Path) -> "FitConfig":
        """Use an encoder that another fit writes.

        Args:
            folder: Where that fit writes it.

        Returns:
            The changed settings.
        """
        return replace(self, settings=changed(self.settings, {"model.encoder": str(folder)}))

    def writing_encoder(self, folder: Path) -> "FitConfig":
        """Say where a pre-training fit writes its encoder.

        Args:
            folder: The folder.

        Returns:
            The changed settings.
        """
        return replace(self, settings=changed(self.settings, {"model.out": str(folder)}))

    def as_yaml(
        self, manifest: Path, checkpoint: Path, track: Sequence[str], group: str, accelerator: str | None
    ) -> str:
        """Write the file that `asd fit --config` takes.

        Args:
            manifest: The list of the clips. The run's folder is the one that holds it.
            checkpoint: The file that each epoch replaces.
            track: The trackers.
            group: The run's group in Weights & Biases.
            accelerator: In place of the member's own, if it is not None.

        Returns:
            The file's text.
        """
        trainer = self.settings["trainer"]
        saving: dict[str, Any] = {"dirpath": str(checkpoint.parent), "filename": checkpoint.stem}
        saving |= {"enable_version_counter": False, "save_on_train_epoch_end": True}
        callbacks = [other for other in trainer.get("callbacks") or [] if "ModelCheckpoint" not in str(other)]
        changes = {
            "data.root": str(manifest),
            "trainer.default_root_dir": str(manifest.parent),
            "trainer.enable_model_summary": False,
            "trainer.callbacks": [*callbacks, {"class_path": "ModelCheckpoint", "init_args": saving}],
            "track": list(track),
            "group": group,
        }
        if not callbacks and "check_val_every_n_epoch" not in trainer:  # a callback may monitor every epoch
            changes["trainer.check_val_every_n_epoch"] = math.ceil((self.epochs or 1) / _VALIDATIONS)
        if accelerator:
            changes["trainer.accelerator"] = accelerator
        return yaml.safe_dump(changed(self.settings, changes), sort_keys=False)


def _source_digest(place: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


_own_source_digest = cache(_source_digest)


@cache
def _trainer_parser() -> LightningArgumentParser:
    parser = LightningArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Trainer)
    return parser


def _check_trainer(config: str, where: str) -> None:
    try:
        _trainer_parser().parse_string(config)
    except ArgumentError as error:
        raise AsdError(f"{where}: trainer: {concise(str(error))}") from None
