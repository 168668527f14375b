"""One fit of a recipe: what it reads, the folder that it writes, and its result."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from asd.audio import open_input
from asd.data import Clip, Unit, Window, examine
from asd.data.manifest import write_manifest
from asd.detector.device import exact_inference
from asd.detector.networks import StoredNetwork
from asd.errors import AsdError, attempt
from asd.files import write_text
from asd.nn import Encoder, Network, Outputs
from asd.parts import Description, describe
from asd.recipes.execution import Execution
from asd.recipes.fit_config import FitConfig
from asd.recipes.jobs import CHECKPOINT, CONFIG, DONE, Job
from asd.training import NetworkTask
from asd.training.augmentation import features_of, masked
from asd.training.callbacks.diagnostics import NOT_LEARNED
from asd.training.checkpoints import Trained, read_checkpoint
from asd.training.datasets import DrawnWindows
from asd.training.scorer_checks import check_scorer
from asd.training.tasks.base import seeded

_BYTES_PER_WEIGHT = 4
_REPLAY_BATCH = 8


class Fit:
    """A fit, done or not. Making one builds its network, which checks its settings against the data.

    Args:
        config: Its settings.
        sections: The normal windows of every machine and section.
        work: The folder of all fits.
        pretraining: The fit that writes this one's encoder.
    """

    def __init__(
        self, config: FitConfig, sections: Mapping[Unit, Sequence[Window]], work: Path, pretraining: "Fit | None" = None
    ) -> None:
        self.name, self.config, self.pretraining = config.name, config, pretraining
        self.data = config.datamodule()
        self.data.use_windows(sections)
        with torch.random.fork_rng(devices=[]):
            task = config.task()
            task.connect(self.data)
        self.data.serve(
            replace(task.requirements(), applies_warps=task.requirements().applies_warps and not pretraining)
        )
        reader = self.data.reader(self.data.examples, training=True)  # refuses an augmentation that cannot be applied

        network = task.network if isinstance(task, NetworkTask) else None
        self.network: Description | None = describe(network) if network else None
        """None for a fit that only pre-trains an encoder."""
        self.outputs, self.classes = (network.output_names, network.classes) if network else (set(), [])
        self.weights: int = sum(value.numel() for value in task.state_dict().values())
        self.weights += pretraining.weights if pretraining else 0
        trained = sum(parameter.numel() for parameter in task.parameters() if parameter.requires_grad)
        kept, compact = min(getattr(task, "last_epochs", 1), config.epochs or 1000), getattr(task, "compact", False)
        copies = 1 + (kept / 2 if compact and kept > 1 else kept)
        moments = 0 if compact else 2 * trained  # the optimiser keeps two per weight
        self.bytes = int(_BYTES_PER_WEIGHT * (copies * self.weights + moments))

        examples = self.data.examples
        inputs = [
            [window.recording.digest, window.start, window.seconds, label, window.clip.attributes]
            for window, label in zip(examples.windows, examples.labels, strict=True)
        ]
        encoders = [part.digest for part in (network.modules() if network else ()) if _is_loaded_encoder(part)]
        identity = [config.key, inputs, reader.other_files, config.code_digests(), encoders]
        identity.append(pretraining.folder.name if pretraining else "")
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
        self.folder: Path = work / f"{re.sub(r'[^A-Za-z0-9_-]+', '_', self.name)[:80]}-{key}"
        """It is named after all that decides the weights: the settings, the clips, the code and any encoder."""

    @property
    def done(self) -> bool:
        """Whether the fit has run to its end."""
        return (self.folder / DONE).exists()

    @cached_property
    def steps(self) -> int | None:
        """The number of training steps, or None if neither epochs nor steps are limited."""
        per_epoch = len(self.data.training_batches(0, math.prod(self.config.placement)))
        limits = (self.config.epochs or 0) * per_epoch, self.config.most_steps
        return min((limit for limit in limits if limit > 0), default=None)

    def check_scorer(self, scorer: Description, unit: Unit) -> None:
        """Refuse a scorer that this fit's network cannot serve.

        Args:
            scorer: The scorer.
            unit: The section that it is to score.
        """
        check_scorer(scorer, self.outputs, self.classes, unit)

    def write(self, execution: Execution, group: str, test_clips: Sequence[Clip]) -> Job:
        """Write all that `asd fit --config` needs into the fit's folder.

        Args:
            execution: Gives the trackers and the device.
            group: The run's group in Weights & Biases.
            test_clips: Labelled clips, on which the fit logs its AUC. They change nothing that it learns.

        Returns:
            The job that runs the fit.
        """
        clips = dict.fromkeys(window.clip for windows in self.data.used_sections.values() for window in windows)
        paths = {clip.path for clip in clips}
        tested = [
            replace(clip, split="test") for clip in test_clips if clip.path not in paths and self._can_score(clip)
        ]
        write_manifest(self.folder / "clips.csv", [*clips, *tested])
        config = self.config.with_encoder(self.pretraining.folder / "encoder") if self.pretraining else self.config
        config = config if self.network else config.writing_encoder(self.folder / "encoder")
        places = self.folder / "clips.csv", self.folder / CHECKPOINT
        write_text(self.folder / CONFIG, config.as_yaml(*places, execution.track, group, execution.accelerator))
        return Job(self.folder, *config.placement)

    @cached_property
    def result(self) -> Trained:
        """The finished fit's networks."""
        return read_checkpoint(self.folder / CHECKPOINT, self.folder)

    def failure_to_learn(self) -> str | None:
        """Check whether the finished fit ended no better than chance.

        Returns:
            The figures that say so, or None.
        """
        return next((path.read_text(encoding="utf-8") for path in self.folder.glob(f"*/*/{NOT_LEARNED}")), None)

    def replay(self, unit: Unit, device: torch.device, stored: StoredNetwork) -> Iterator[tuple[list[Window], Outputs]]:
        """Run the trained network on one more epoch of sampled and augmented clips.

        Args:
            unit: Only this section's clips are run.
            device: Where the network runs.
            stored: The network, or one of its snapshots.

        Yields:
            Each batch's windows and outputs.
        """
        network, batches = stored.on(device), self.data.training_batches(cropped=False)
        assert isinstance(network, Network)
        windows, epoch = batches.reader.windows, batches.plan.of_epoch(self.config.epochs or 0)
        draws = [draw for batch in epoch for draw in batch if windows[draw[0]].clip.unit == unit]
        starts = range(0, len(draws), _REPLAY_BATCH)
        for batch in self.data.load(
            [DrawnWindows(batches.reader, draws[n : n + _REPLAY_BATCH]) for n in starts], device
        ):
            waveform, warp = batch["waveform"].to(device), batch["warp"].to(device) if "warp" in batch else None
            with exact_inference(device), seeded(batch["seed"], device):
                features = masked(features_of(network.frontend, waveform, warp), batch.get("masks"))
                outputs = network.from_features(features, waveform)
            yield [windows[index] for index in batch["index"]], {name: value.cpu() for name, value in outputs.items()}

    def _can_score(self, clip: Clip) -> bool:
        """A bad test clip is reported when it is scored, and must not stop the training."""
        if not (self.network and (windows := self.data.sections.get(clip.unit))):
            return False
        audio, rate = windows[0].audio, self.data.rate
        first_window = attempt(lambda: next(audio.windows(open_input(examine(clip, audio.channel).clip.path), rate)))
        return not isinstance(first_window, AsdError)


def _is_loaded_encoder(part: torch.nn.Module) -> bool:
    return isinstance(part, Encoder) and part.arguments["name"] is not None
