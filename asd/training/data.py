"""The DataModule."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from asd.audio import FRAME_RATE, FeatureSettings
from asd.clips import read_clips, read_training_clips
from asd.data import Recording, Unit, Window, cut_windows, examine_all, hold_out
from asd.data.attributes import varied_attributes
from asd.data.clip import section_name
from asd.data.noise_channel import NoiseChannel
from asd.data.splits import Spans, held_out_of, spans_of
from asd.errors import AsdError, UnsuitableDataError, require_all, unknown
from asd.training.augmentation import Augmentation, Chain
from asd.training.batch import Batch, DataSummary, Requirements
from asd.training.datasets import (
    DrawnWindows,
    EvaluationBatches,
    ExampleReader,
    Examples,
    TestWindows,
    TrainingBatches,
    example_batches,
    recording_batches,
)
from asd.training.labels import Labelling, Scope, Sections
from asd.training.loader import EpochSampler, ResumableLoader, loader_options, training_options
from asd.training.resources import Resources
from asd.training.samplers import EpochBatches, Sampler
from asd.training.spectrogram_reader import SpectrogramReader

log = logging.getLogger(__name__)


class ClipDataModule(LightningDataModule):
    """Normal clips to train on, and labelled clips to measure on, from any layout that asd reads.

    It serves any LightningModule. `asd.training.Batch` describes its batches.

    Args:
        root: Folders or manifests.
        machine: Fit for this machine only.
        section: Fit for this section only.
        channel: The audio channel, from 0. By default it is 0, unless another is far louder.
        window: Seconds per window of a long recording. By default the clips' own length, or 10 if that is over 20.
        holdout: The share of each section's normal recordings that is kept from the network, for validation and to
            set a threshold later.
        batch_size: Clips per batch and rank.
        min_batches: The fewest batches of an epoch. On small data the clips are drawn again until there are this many.
        sampler: Which clips an epoch draws. By default each one once.
        augmentation: One, or a list that is applied in its order. They are drawn afresh for every clip and epoch.
        crop: Train on random crops of this many samples in place of whole windows.
        crop_hop: With `crop`, an epoch draws each window once per this many of its samples. By default once.
        cache_gb: Memory for decoded audio on each rank. The rest streams from disk. By default the ranks together
            take up to a quarter of the free memory.
        num_workers: DataLoader processes per rank. By default they follow from the machine and the work.
        validate: Validate after each epoch, on the held-out clips and on any labelled test clips.
        sample_rate: The rate of the waveforms, for a module of your own. A task of asd gives its front end's.
        labelling: The classes, for a module of your own. By default they are the sections. A task gives its own.
        seed: Decides what each epoch draws. By default it is that of `seed_everything`, or 0.
        noise_channel: A far microphone whose sound is cancelled. `auto` is channel 1 in the layout of DCASE 2026.
        crop_spectrograms: With `crop`, compute each window's spectrogram once and crop that, unless the model or an
            augmentation needs the waveform.
    """

    def __init__(
        self,
        root: str | list[str] | None = None,
        machine: str | None = None,
        section: str | None = None,
        channel: int | None = None,
        window: float | None = None,
        holdout: float = 0.1,
        batch_size: int = 32,
        min_batches: int = 1,
        sampler: Sampler | None = None,
        augmentation: Augmentation | list[Augmentation] | None = None,
        crop: int | None = None,
        crop_hop: int | None = None,
        cache_gb: float | None = None,
        num_workers: int | None = None,
        validate: bool = True,
        sample_rate: int = 16000,
        labelling: Labelling | None = None,
        seed: int | None = None,
        noise_channel: NoiseChannel = "auto",
        crop_spectrograms: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= holdout < 1 or batch_size < 2:
            raise AsdError("holdout is a share from 0 to below 1, and batch_size is at least 2")
        sizes = {"crop": crop, "crop_hop": crop_hop, "cache_gb": cache_gb, "num_workers": num_workers}
        for name, value in sizes.items():
            if value is not None and value < 0:
                raise AsdError(f"{name} cannot be negative, and it is {value}")
        self.root, self.scope = root, Scope(machine, section and section_name(section))
        self.channel, self.noise_channel, self.window, self.holdout = channel, noise_channel, window, holdout
        self.batch_size, self.min_batches, self.sampler = batch_size, min_batches, sampler or Sampler()
        self.augmentations = [augmentation] if isinstance(augmentation, Augmentation) else augmentation or []
        self.crop, self.crop_hop, self.crop_spectrograms = crop, crop_hop, crop_spectrograms
        self.cache_gb, self.num_workers, self.validate = cache_gb, num_workers, validate
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.requirements = Requirements(sample_rate, labelling or Sections())
        self.trained_on: Spans | None = None
        """What a loaded checkpoint was trained on. Without one, it follows from `holdout`."""
        self._cut: dict[Unit, Sequence[Window]] = {}
        self._cut_everything = False

    def serve(self, requirements: Requirements) -> None:
        """Make later batches meet a task's requirements, in place of `sample_rate` and `labelling`.

        Args:
            requirements: What the task asks for.
        """
        if requirements.labelling != self.requirements.labelling:
            self._forget_examples()
        self.requirements = requirements

    def use_noise_channel(self, noise_channel: NoiseChannel) -> None:
        """Read the clips as a checkpoint's were read.

        Args:
            noise_channel: The setting that it was trained with.
        """
        if noise_channel != self.noise_channel:
            self.noise_channel, self._cut = noise_channel, {}
            self._forget_examples()

    def use_windows(self, sections: Mapping[Unit, Sequence[Window]]) -> None:
        """Take windows that are already cut, in place of reading `root`.

        Args:
            sections: The normal windows of every machine and section.
        """
        self._cut, self._cut_everything = dict(sections), True

    @property
    def sections(self) -> dict[Unit, Sequence[Window]]:
        """The normal windows of each section that the fit is for, trained on or not."""
        return {unit: windows for unit, windows in self._read_sections().items() if self.scope.covers(unit)}

    @cached_property
    def examples(self) -> Examples:
        """The windows that are trained on, with their classes."""
        kept = {window for windows in self.used_sections.values() for window in hold_out(windows, self.holdout)}
        windows = [window for window in self._labels if window in kept]
        return Examples(windows, [self._labels[window] for window in windows])

    @property
    def used_sections(self) -> dict[Unit, Sequence[Window]]:
        """The sections that the fit is for, and any others that its labelling takes outliers from."""
        return self._read_sections() if self.requirements.labelling.uses_other_sections else self.sections

    def summary(self) -> DataSummary:
        """Read the data.

        Returns:
            The classes that `target` indexes, the attributes that vary, and the clips' length or shape.
        """
        windows = self.examples.windows
        classes, attributes = sorted(set(self.examples.labels)), varied_attributes(w.clip for w in windows)
        return DataSummary(classes, attributes, max(window.seconds for window in windows), self.shape)

    @property
    def shape(self) -> tuple[int, int] | None:
        """Bins and frames, if the clips are precomputed features."""
        first, *others = (windows[0] for windows in self.used_sections.values())
        if not isinstance(first.audio, FeatureSettings):
            return None
        if other := next((window for window in others if window.audio != first.audio), None):
            raise UnsuitableDataError(
                f"one network takes one shape, and {other.clip.path} and {first.clip.path} differ"
            )
        return first.audio.bins, first.audio.frames

    def training_spans(self) -> Spans:
        """Say which audio the network is trained on.

        Returns:
            Start and end seconds, by the hash of their recording.
        """
        return spans_of(self.examples.windows) if self.trained_on is None else self.trained_on

    def held_out(self) -> Examples:
        """Find the normal windows that the network is not trained on.

        Returns:
            Those of them that belong to one of its classes.
        """
        spans, classes = self.training_spans(), set(self._numbering.classes)
        windows = [window for own in self.used_sections.values() for window in held_out_of(own, spans)]
        windows = [window for window in windows if self._labels.get(window) in classes]
        return Examples(windows, [self._labels[window] for window in windows])

    def recordings_to_score(self, labelled: bool) -> list[Recording]:
        """Find the clips of the fit's sections that it does not train on. Without a split, those are held-out ones.

        Args:
            labelled: Keep only the labelled clips of sections that have both classes.

        Returns:
            The checked recordings.
        """
        sections, spans = self.sections, self.training_spans()
        clips = [c for c in read_clips(self._root, self.scope.machine) if c.unit in sections and c.split != "train"]
        clips = [clip for clip in clips if clip.testable or not labelled]
        found = [r for r in require_all(examine_all(clips, self.channel or 0)) if r.digest not in spans]
        present = {(recording.clip.unit, recording.clip.label) for recording in found}
        return [r for r in found if not labelled or {(r.clip.unit, "normal"), (r.clip.unit, "anomaly")} <= present]

    def reader(self, examples: Examples, training: bool = False, cropped: bool = True) -> ExampleReader:
        """Make the reader of some examples.

        Args:
            examples: The windows and their classes.
            training: Augment the clips, and crop them if `crop` is set.
            cropped: False takes whole windows even for training.

        Returns:
            The reader.
        """
        audio = self.shape is None
        augmentation = Chain([step for step in self.augmentations if training and (audio or not step.needs_audio)])
        augmentation.check(self.requirements)
        crop = self.crop if training and audio and cropped else None
        length = crop or round(median(window.seconds for window in examples.windows) * self.rate)
        room = self._resources().cache_bytes if self.cache_gb is None else self.cache_gb * 2**30
        room = int(room * (1 if training else self.holdout))
        arguments = examples, self._numbering, self.rate, length, bool(crop), augmentation, room
        needs_audio = augmentation.changes_waveform or any(step.needs_audio for step in augmentation.steps)
        if crop and self.crop_spectrograms and self.requirements.spectrogram and not needs_audio:
            return SpectrogramReader(self.requirements.spectrogram, *arguments)
        return ExampleReader(*arguments)

    def training_batches(self, rank: int = 0, ranks: int = 1, cropped: bool = True) -> TrainingBatches:
        """Plan the training batches.

        Args:
            rank: The process that the batches are for.
            ranks: The number of processes.
            cropped: False takes whole windows whatever `crop` is, and draws them once whatever `min_batches` is.

        Returns:
            A dataset of batches.
        """
        if missing := set(self.examples.labels) - set(self._numbering.classes):
            raise AsdError(f"the data has the class '{min(missing)}', and the network has {self._numbering.classes}")
        reader, repeats = self.reader(self.examples, True, cropped), 1
        if reader.cropped and self.crop_hop:
            repeats = max(round(median(w.seconds for w in reader.windows) * self.rate / self.crop_hop), 1)
        fewest = self.min_batches if cropped else 1
        plan = EpochBatches(
            self.sampler, reader.targets.numpy(), repeats, self.batch_size, self.seed, rank, ranks, fewest
        )
        return TrainingBatches(reader, plan)

    def train_dataloader(self) -> DataLoader[Batch]:
        """Load the training batches, which follow from the seed and the epoch alone.

        Returns:
            This rank's loader.
        """
        for step in (step for step in self.augmentations if step.needs_audio and self.shape):
            log.info("The clips are features, so %s is left out: it needs audio.", type(step).__name__)
        place = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else ()
        batches = self.training_batches(*place)
        options = training_options(batches.reader, self.batch_size, self.num_workers, self._resources(), self._device)
        return ResumableLoader(batches, sampler=EpochSampler(len(batches)), **options)

    def load(self, batches: Sequence[TestWindows | DrawnWindows], device: torch.device) -> DataLoader[Batch]:
        """Load batches that are not trained on, in a fixed and shuffled order.

        Args:
            batches: What each batch holds.
            device: Where they will run.

        Returns:
            The loader.
        """
        resources, workers = self._resources(device), self.num_workers
        size = 4 * self.batch_size * int(max(window.seconds for window in self.examples.windows) * self.rate)
        if workers is None:
            augments = any(isinstance(batch, DrawnWindows) and batch.reader.changes_waveform for batch in batches)
            workers = 0 if self.shape else min(resources.workers(size, augments), len(batches))
        return DataLoader(EvaluationBatches(batches), **loader_options(workers, size, resources))

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """Load the held-out normal clips, and for a task that gives scores also the labelled test clips.

        Returns:
            The loader, or an empty list if there is nothing to validate on.
        """
        fitting = bool(self.trainer and self.trainer.state.fn == "fit")
        if fitting and not self.validate:
            return []
        held_out = self.held_out()
        batches: list[TestWindows | DrawnWindows] = []
        batches += example_batches(self.reader(held_out), self.batch_size) if held_out.windows else []
        batches += self._test_batches(True) if self.requirements.scores_clips else []
        return [] if fitting and not batches else self._evaluation_loader(batches, "held-out or labelled test clips")

    def test_dataloader(self) -> DataLoader[Batch]:
        """Load the labelled test clips.

        Returns:
            The loader.
        """
        return self._evaluation_loader(self._test_batches(True), "labelled test clips")

    def predict_dataloader(self) -> DataLoader[Batch]:
        """Load all test clips, labelled or not.

        Returns:
            The loader.
        """
        return self._evaluation_loader(self._test_batches(False), "test clips")

    @property
    def _root(self) -> str | list[str]:
        if self.root is None:
            raise AsdError("no data: give a folder or a manifest with --data.root")
        return self.root

    @property
    def rate(self) -> int:
        """The sample rate of the batches."""
        return FRAME_RATE if self.shape else self.requirements.sample_rate

    @property
    def _numbering(self) -> DataSummary:
        known = self.requirements.known
        return replace(known, classes=known.classes or self.summary().classes) if known else self.summary()

    @cached_property
    def _labels(self) -> dict[Window, str]:
        windows = [window for own in self.used_sections.values() for window in own]
        return self.requirements.labelling.labels(windows, self.scope)

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def _resources(self, device: torch.device | None = None) -> Resources:
        return Resources.measure(device or self._device, self.trainer.num_devices if self.trainer else 1)

    def _forget_examples(self) -> None:
        for name in "_labels", "examples":
            vars(self).pop(name, None)

    def _read_sections(self) -> dict[Unit, Sequence[Window]]:
        everything = self.requirements.labelling.uses_other_sections
        if not self._cut or (everything and not self._cut_everything):
            clips = read_training_clips(self._root, None if everything else self.scope.machine)
            if not any(self.scope.covers(clip.unit) for clip in clips):
                wanted = Unit(self.scope.machine or "*", self.scope.section or "*")
                raise unknown("machine or section", wanted, (clip.unit for clip in clips))
            clips = [clip for clip in clips if everything or self.scope.covers(clip.unit)]
            cut = cut_windows(clips, self.channel, self.window, self.requirements.sample_rate, self.noise_channel)
            self._cut, self._cut_everything = dict(cut), everything
        return self._cut

    def _test_batches(self, labelled: bool) -> list[TestWindows]:
        audio = {unit: windows[0].audio for unit, windows in self.sections.items()}
        return recording_batches(self.recordings_to_score(labelled), audio, self.rate, self.batch_size)

    def _evaluation_loader(self, batches: Sequence[TestWindows | DrawnWindows], kind: str) -> DataLoader[Batch]:
        if not batches:
            raise AsdError(f"{self.root}: no {kind} to score")
        return self.load(batches, self._device)
