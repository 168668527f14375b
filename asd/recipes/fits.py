"""One member's fit for one machine, section or attribute: its config, its folder and its result."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

import torch
import yaml
from jsonargparse import ArgumentError
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from asd.clips import Unit
from asd.clips.manifest import write_manifest
from asd.detector.networks import StoredNetwork, device
from asd.errors import AsdError
from asd.files import write_text
from asd.nn import Network, Outputs
from asd.parts import check_registered, describe
from asd.recipes.execution import CHECKPOINT, CONFIG, DONE
from asd.recipes.objects import instantiate
from asd.recipes.settings import Settings, merge, override
from asd.recordings import Window
from asd.training import ClipDataModule, Task
from asd.training.checkpoints import Trained, read_checkpoint
from asd.training.tasks.scoring import ScoringTask

_BYTES_PER_WEIGHT = 4
_HARMLESS = {"model.scorer": None, "data.num_workers": 0, "data.cache_gb": 0, "trainer.enable_progress_bar": False}
"""Settings that do not change what is learned, so a fit is reused whatever they are."""


@dataclass(eq=False)
class Fit:
    name: str
    config: Settings
    """`model`, `data`, `trainer` and `seed_everything`."""
    units: Mapping[Unit, Sequence[Window]]
    work: Path
    pretraining: "Fit | None" = None

    def __post_init__(self) -> None:
        _check_trainer(json.dumps(self.config["trainer"]), self.name)
        self.data: ClipDataModule = instantiate(ClipDataModule, self.config["data"], f"{self.name}: data")
        self.data.seed = self.config["seed_everything"]
        self.data.prepare(self._task(), self.units)

    def _task(self) -> Task:
        return instantiate(Task, self.config["model"], f"{self.name}: model")

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides the weights, so a changed setting or clip gives a new fit and nothing else."""
        examples = self.data.examples
        heard = [
            [window.recording.digest, window.start, window.seconds, label, window.clip.attributes]
            for window, label in zip(examples.windows, examples.labels, strict=True)
        ]
        identity = [self._with(_HARMLESS), heard, self.pretraining and self.pretraining.folder.name]
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
        return self.work / f"{re.sub(r'[^A-Za-z0-9_-]+', '_', self.name)[:80]}-{key}"

    @property
    def done(self) -> bool:
        return (self.folder / DONE).exists()

    @cached_property
    def size(self) -> tuple[int, int]:
        """The network's weights, and the bytes that the fit leaves on disk. Building it also checks its settings."""
        task = self._task()
        frozen = self.pretraining.size[0] if self.pretraining else 0
        if isinstance(task, ScoringTask) and self.pretraining:
            task.encoder = None  # not trained yet
        task.build(self.data.examples)
        if isinstance(task, ScoringTask):
            check_registered(describe(task.network))
            self.data.augmentation.check(task.network.frontend, bool(task.encoder or self.pretraining))
        weights = sum(value.numel() for value in task.state_dict().values()) + frozen
        trained = sum(parameter.numel() for parameter in task.parameters() if parameter.requires_grad)
        copies = 1 + min(getattr(task, "last_epochs", 1), self.config["trainer"].get("max_epochs") or 1000)
        return weights, _BYTES_PER_WEIGHT * (copies * weights + 2 * trained)  # the optimiser keeps two per weight

    def write(self, tracking: Settings) -> Path:
        """Leave all that `asd fit --config` needs in the fit's folder."""
        task = self._task()
        units = self.units if task.hears_outliers else self.data.units
        clips = dict.fromkeys(window.clip for windows in units.values() for window in windows)
        write_manifest(self.folder / "clips.csv", list(clips))
        last = self.folder / CHECKPOINT
        checkpoint = {"dirpath": str(last.parent), "filename": last.stem, "enable_version_counter": False}
        callbacks = [c for c in self.config["trainer"].get("callbacks") or [] if "ModelCheckpoint" not in str(c)]
        changes = {
            "data.root": str(self.folder / "clips.csv"),
            "data.validate": False,
            "trainer.default_root_dir": str(self.folder),
            "trainer.enable_model_summary": False,
            "trainer.callbacks": [*callbacks, {"class_path": "ModelCheckpoint", "init_args": checkpoint}],
        }
        if self.pretraining:
            changes["model.encoder"] = str(self.pretraining.folder / "encoder")
        if not isinstance(task, ScoringTask):
            changes["model.out"] = str(self.folder / "encoder")
        write_text(self.folder / CONFIG, yaml.safe_dump(merge(self._with(changes), tracking), sort_keys=False))
        return self.folder

    def _with(self, changes: Settings) -> Settings:
        return override({"members": {"fit": self.config}}, changes)["members"]["fit"]

    @cached_property
    def result(self) -> Trained:
        return read_checkpoint(self.folder / CHECKPOINT, self.folder)

    @torch.no_grad()
    def replay(self, unit: Unit, stored: StoredNetwork) -> Iterator[tuple[Window, Outputs]]:
        """One more epoch's sampled and augmented clips of a unit, as the trained network hears them."""
        network, windows = stored.module, self.data.examples.windows
        assert isinstance(network, Network)
        dataset = self.data.training_set(network.sample_rate, whole=True)
        epoch = self.config["trainer"].get("max_epochs") or 0
        for index, seed in chain.from_iterable(self.data.batches(network.sample_rate, whole=True).of_epoch(epoch)):
            if windows[index].clip.unit == unit:
                waveform = dataset[index, seed]["waveform"][None].to(device())
                outputs = network.from_features(
                    self.data.augmentation.features(network.frontend, waveform, [seed]), waveform
                )
                yield windows[index], {name: value.cpu() for name, value in outputs.items()}


@cache
def _trainer_parser() -> LightningArgumentParser:
    parser = LightningArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Trainer)
    return parser


def _check_trainer(config: str, where: str) -> None:
    try:
        _trainer_parser().parse_string(config)
    except ArgumentError as error:
        raise AsdError(f"{where}: trainer: {error}") from None
