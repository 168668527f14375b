"""The DataModule."""

import os
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from asd.clips import Clip, Unit, read_clips, read_training_clips
from asd.clips.clip import section_name
from asd.errors import AsdError, unknown
from asd.recordings import Window, cut_windows, hold_out, survey
from asd.training.augmentation import Augmentation
from asd.training.datasets import Scored, ScoringSet, TrainingSet
from asd.training.examples import Examples, Scope
from asd.training.samplers import EpochBatches, Sampler
from asd.training.tasks.base import Task


class ClipDataModule(LightningDataModule):
    """Normal clips to train on, and labelled clips to report metrics on, from any layout that asd reads.

    Args:
        root: Folders or manifests.
        machine: Fit for this machine only.
        section: Fit for this section only.
        channel: The audio channel, from 0.
        window: Seconds per window of a long recording. By default the clips' own length, or 10 if that is over 20.
        holdout: The share of each section's normal recordings that is kept from the network to set a threshold later.
        batch_size: Clips per batch and rank.
        sampler: Which clips an epoch draws. By default each one once.
        augmentation: Drawn afresh for every clip and epoch.
        crop: Train on random crops of this many samples in place of whole windows.
        crop_hop: With `crop`, an epoch draws each window once per this many of its samples. By default once.
        cache_gb: Memory for decoded audio in each process. The rest streams from disk.
        num_workers: DataLoader processes per rank.
        validate: Score labelled test clips after each epoch, where there are any.
    """

    examples: Examples
    units: Mapping[Unit, Sequence[Window]]

    def __init__(
        self,
        root: str | list[str] | None = None,
        machine: str | None = None,
        section: str | None = None,
        channel: int = 0,
        window: float | None = None,
        holdout: float = 0.1,
        batch_size: int = 32,
        sampler: Sampler | None = None,
        augmentation: Augmentation | None = None,
        crop: int | None = None,
        crop_hop: int | None = None,
        cache_gb: float = 2.0,
        num_workers: int = 0,
        validate: bool = True,
    ) -> None:
        super().__init__()
        if not 0 <= holdout < 1 or batch_size < 2:
            raise AsdError("holdout is a share from 0 to below 1, and batch_size is at least 2")
        self.root, self.scope = root, Scope(machine, section and section_name(section))
        self.channel, self.window, self.holdout, self.batch_size = channel, window, holdout, batch_size
        self.sampler, self.augmentation = sampler or Sampler(), augmentation or Augmentation()
        self.crop, self.crop_hop, self.cache_gb = crop, crop_hop, cache_gb
        self.num_workers, self.validate = num_workers, validate
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        self.items: list[Window | Scored] = []
        """What the latest validation, test or prediction loader serves."""

    @property
    def task(self) -> Task:
        assert self.trainer is not None
        assert isinstance(self.trainer.lightning_module, Task)
        return self.trainer.lightning_module

    def setup(self, stage: str) -> None:
        if self.root is None:
            raise AsdError("no data: give a folder or a manifest with --data.root")
        clips = read_training_clips(self.root, None if self.task.hears_outliers else self.scope.machine)
        if not any(self.scope.covers(clip.unit) for clip in clips):
            raise unknown(
                "machine or section",
                Unit(self.scope.machine or "*", self.scope.section or "*"),
                (c.unit for c in clips),
            )
        clips = [clip for clip in clips if self.task.hears_outliers or self.scope.covers(clip.unit)]
        self.prepare(self.task, cut_windows(clips, self.channel, self.window))

    def prepare(self, task: Task, units: Mapping[Unit, Sequence[Window]]) -> None:
        """Choose the task's examples from windows that are already cut."""
        self.units = {unit: windows for unit, windows in units.items() if self.scope.covers(unit)}
        heard = units if task.hears_outliers else self.units
        windows = [window for members in heard.values() for window in hold_out(members, self.holdout)]
        self.examples = task.choose_examples(windows, self.scope)

    def training_set(self, rate: int, whole: bool = False) -> TrainingSet:
        """With `whole`, no crops are taken."""
        crop = None if whole else self.crop
        length = crop or round(self._seconds * rate)
        return TrainingSet(self.examples, rate, length, bool(crop), self.augmentation, int(self.cache_gb * 2**30))

    def batches(self, rate: int, whole: bool = False, **placement: Any) -> EpochBatches:
        repeats = (
            max(round(self._seconds * rate / self.crop_hop), 1) if self.crop and self.crop_hop and not whole else 1
        )
        return EpochBatches(self.sampler, self.examples.targets, repeats, self.batch_size, self.seed, **placement)

    @property
    def _seconds(self) -> float:
        return median(window.seconds for window in self.examples.windows)

    def train_dataloader(self) -> DataLoader[dict[str, Any]]:
        trainer, rate = self.task.trainer, self.task.sample_rate
        batches = self.batches(rate, rank=trainer.global_rank, ranks=trainer.world_size, position=self._position)
        return DataLoader(
            self.training_set(rate),
            batch_sampler=batches,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=self.task.device.type == "cuda",
        )

    def _position(self) -> tuple[int, int]:
        """Lightning does not tell a sampler where a resumed run stands, so this asks its loops."""
        loop: Any = self.task.trainer.fit_loop
        epoch, progress = loop.epoch_progress.current.processed, loop.epoch_loop.batch_progress
        return epoch, progress.current.completed if loop.restarting and not progress.is_last_batch else 0

    def val_dataloader(self) -> Any:
        fitting = self.task.trainer.state.fn == "fit"
        clips = self._labelled() if self.validate or not fitting else []
        return [] if fitting and not clips else self._scoring_loader(clips, "labelled test clips")

    def test_dataloader(self) -> DataLoader[dict[str, Any]]:
        return self._scoring_loader(self._labelled(), "labelled test clips")

    def predict_dataloader(self) -> DataLoader[dict[str, Any]]:
        return self._scoring_loader([clip for clip in self._unheard() if clip.split != "train"], "test clips")

    def _labelled(self) -> list[Clip]:
        """The test clips of the sections that have both classes."""
        clips = [clip for clip in self._unheard() if clip.testable] if self.task.scorer else []
        present = {(clip.unit, clip.label) for clip in clips}
        return [clip for clip in clips if {(clip.unit, "normal"), (clip.unit, "anomaly")} <= present]

    def _unheard(self) -> list[Clip]:
        """Clips of the fit's sections that it does not train on; without a split, that is the held-out ones."""
        assert self.root is not None
        trained = {digest for window in self.examples.windows for digest in window.digests}
        clips = [clip for clip in read_clips(self.root, self.scope.machine) if clip.unit in self.units]
        return [recording.clip for recording in survey(clips, self.channel) if recording.digest not in trained]

    def _scoring_loader(self, clips: list[Clip], kind: str) -> DataLoader[dict[str, Any]]:
        if not clips or not self.task.scorer:
            raise AsdError(f"{self.root}: no {kind} to score, or a task without a scorer")
        trainer, units = self.task.trainer, {clip.unit for clip in clips}
        references = [window for window in self.examples.windows if window.clip.unit in units]
        self.items = [
            *(references if self.task.scorer.needs_clips else []),
            *(Scored(clip, self.units[clip.unit][0].hearing) for clip in clips),
        ]
        dataset = ScoringSet(self.items, self.task.sample_rate, trainer.global_rank, trainer.world_size)
        return DataLoader(dataset, batch_size=None)
