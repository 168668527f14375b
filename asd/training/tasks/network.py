"""The base of the tasks whose network goes into a detector."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import torch
from lightning import Callback
from torch import Tensor, nn

from asd.detector import Detector
from asd.detector.decision import LASTING
from asd.errors import AsdError
from asd.nn import (
    FCNN,
    MLP,
    TDNN,
    Backbone,
    ConvAutoencoder,
    DenseAutoencoder,
    Encoder,
    FrontEnd,
    LogMel,
    LogSTFT,
    Network,
    Outputs,
    Precomputed,
    ResNetConformer,
    Timm,
    Waveform,
)
from asd.parts import Description, check_kind, describe, rebuild, with_arguments
from asd.scorers import Scorer
from asd.training import checkpoints
from asd.training.augmentation import features_of, masked
from asd.training.batch import Batch, DataSummary, Requirements, ServesTasks, as_batch, clips_of
from asd.training.callbacks import network_callbacks
from asd.training.labels import Labelling
from asd.training.mixup import Blend, Mixup
from asd.training.objectives import Objective, Targets
from asd.training.tasks.base import Losses, Task

log = logging.getLogger(__name__)

_READ_SPECTROGRAMS = ConvAutoencoder, DenseAutoencoder, FCNN, MLP, ResNetConformer, TDNN, Timm


@dataclass
class _Blueprint:
    """The task's modules before they are put together. They become its submodules only through the network."""

    frontend: FrontEnd
    backbone: Callable[[int, int], Backbone]
    encoder: str | None
    objectives: list[Objective]


class NetworkTask(Task):
    """Any front end and backbone, trained with any objectives.

    Args:
        frontend: Turns waveforms into features. For precomputed features it is replaced by `Precomputed`.
        backbone: A backbone, or a class that is given the front end's `channels` and `bins`.
        objectives: The losses, each with its weight. The task has a default.
        scorer: How clips are scored for metrics, and by `asd build`. The task has a default.
        mixup: Blend clips within a batch.
        encoder: A Hugging Face name or a folder. The frozen model's clip vector is joined to the input features.
        last_epochs: Score with the mean of this many last epochs' scores. Their weights are all kept.
        kernels: `fast` trains with Winograd's convolutions on a CPU, `stock` with torch's own, and `compiled` through
            `torch.compile`, which needs a C++ compiler and is slow to start.
        classes: The names of the classes, in the order of the targets. The network is then built at once. Without
            them it is built when the fit starts, with the classes of the `ClipDataModule`.
        attributes: With `classes`, the values of each attribute that `AttributeHeads` classifies.
        compact: Save disk. The snapshots of `last_epochs` keep their matrices in half precision, and the checkpoint of
            the last epoch has no state of the optimiser, so a fit that is resumed for longer starts that afresh.
        **kwargs: The optimiser's settings; see `Task`.
    """

    network: Network
    scorer: Description
    """The scorer's description. Each section gets a scorer of its own."""

    def __init__(
        self,
        frontend: FrontEnd,
        backbone: Callable[[int, int], Backbone],
        objectives: list[Objective] | None = None,
        scorer: Scorer | None = None,
        mixup: Mixup | None = None,
        encoder: str | None = None,
        last_epochs: int = 1,
        kernels: Literal["fast", "stock", "compiled"] = "fast",
        classes: list[str] | None = None,
        attributes: dict[str, list[str]] | None = None,
        compact: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_kind(frontend, FrontEnd, "asd.nn")
        if isinstance(backbone, nn.Module | type):
            check_kind(backbone, Backbone, "asd.nn")
        for objective in objectives or []:
            check_kind(objective, Objective, "asd.training")
        if scorer is not None:
            check_kind(scorer, Scorer, "asd.scorers")
        self.blueprint = _Blueprint(frontend, backbone, encoder, objectives or self.default_objectives())
        self.chosen_scorer = scorer and describe(scorer)
        self.mixup, self.last_epochs, self.kernels, self.compact = mixup, last_epochs, kernels, compact
        self.note = ""
        """What the user should know about how the network was built."""
        self.snapshots: list[Path] = []
        """The weights of the last epochs, if `last_epochs` is above 1."""
        self.detector: Detector | None = None
        """While test clips are scored, the detector that is made of the present weights."""
        if classes is not None:
            self.build(DataSummary(list(classes), attributes or {}))

    def labelling(self) -> Labelling:
        """Choose the classes.

        Returns:
            How the DataModule is to label its clips.
        """
        raise NotImplementedError

    def default_objectives(self) -> list[Objective]:
        """Choose the losses if none are given.

        Returns:
            The objectives.
        """
        raise NotImplementedError

    def default_scorer(self) -> Scorer:
        """Choose the scorer if none is given. The network exists by then.

        Returns:
            A scorer that reads something that the objectives train.
        """
        raise NotImplementedError

    def own_arguments(self) -> dict[str, Any]:
        """Name the subclass's arguments, which `load_from_checkpoint` gives it again.

        Returns:
            Their JSON values.
        """
        return {}

    @property
    def backbone(self) -> Backbone:
        """The network's backbone, where Lightning's `BackboneFinetuning` looks for it."""
        return self.network.backbone

    def requirements(self) -> Requirements:
        """Ask for the front end's rate and the task's classes. See `Task.requirements`."""
        frontend, encoder, known = self.blueprint.frontend, bool(self.blueprint.encoder), None
        if self.is_built:
            frontend, encoder = self.network.frontend, bool(self.network.encoder)
            known = DataSummary(self.network.classes, self.network.attributes)
        warps = isinstance(frontend, LogSTFT) and not encoder
        spectrogram = None
        if isinstance(frontend, LogSTFT) and type(frontend) in (LogSTFT, LogMel):  # a subclass may compute anything
            spectrogram = None if encoder or frontend.normalise or self._mixes_waveforms else frontend
        return Requirements(frontend.sample_rate, self.labelling(), warps, True, known, frontend.bins > 1, spectrogram)

    @property
    def _mixes_waveforms(self) -> bool:
        return bool(self.mixup and self.mixup.level == "waveform")

    def build(self, data: DataSummary) -> None:
        """Put the network together, with the heads that the objectives train. See `Task.build`."""
        plan = self.blueprint
        frontend, encoder = plan.frontend, plan.encoder
        if data.shape:
            dropped = type(frontend).__name__ + " and the encoder" * bool(encoder)
            self.note = f"The clips are features, which take the place of {dropped}."
            frontend, encoder = Precomputed(*data.shape), None
        channels = frontend.channels + bool(encoder)
        backbone = plan.backbone if isinstance(plan.backbone, Backbone) else plan.backbone(channels, frontend.bins)
        check_kind(backbone, Backbone, "asd.nn")
        if isinstance(frontend, Waveform) and type(backbone) in _READ_SPECTROGRAMS:
            raise AsdError(f"{type(backbone).__name__} needs a front end such as asd.nn.LogMel, not asd.nn.Waveform")
        reads = {name for objective in plan.objectives for name in objective.reads}
        network = Network(
            frontend,
            backbone.for_frames(frontend.frames) if isinstance(frontend, Precomputed) else backbone,
            data.classes if len(data.classes) > 1 else [],
            data.attributes if "attributes" in reads else {},
            Encoder(encoder) if encoder else None,
            reconstruct="error" in reads,
            head="logits" in reads,
        )
        if network.head and not any(objective.trains_head(network) for objective in plan.objectives):
            network = with_arguments(network, head=False)
        self.adopt(network)

    def adopt(self, network: Network) -> None:
        """Take a network as the task's own.

        Args:
            network: One that `build` made, or that a checkpoint describes.
        """
        self.network = network.to(memory_format=torch.channels_last)
        for objective in self.blueprint.objectives:
            objective.bind(network)
        self.objectives = nn.ModuleList(self.blueprint.objectives)
        self.scorer = self.chosen_scorer or describe(self.default_scorer())
        self.is_built = True

    def configure_callbacks(self) -> list[Callback]:
        """Add the callbacks for scores, snapshots and kernels. See `Task.configure_callbacks`."""
        shared = super().configure_callbacks()  # these go last, since one saves the final BatchNorm statistics
        return [*network_callbacks(self.trainer, self.last_epochs, self.kernels), *shared]

    def on_fit_start(self) -> None:
        """Say what was left out for precomputed features, and on MPS undo the channels-last layout."""
        if self.device.type == "mps":  # before mid-2026, BatchNorm's gradients in that layout were wrong there
            self.network.to(memory_format=torch.contiguous_format)
        if self.note:
            log.info(self.note)

    def forward(self, waveform: Tensor) -> Outputs:
        """Run the network.

        Args:
            waveform: A batch of waveforms.

        Returns:
            The `embedding`, and `logits` or `error` where the network has them.
        """
        return self.network(waveform)

    def class_logits(self, outputs: Outputs) -> Tensor | None:
        """Find what the task predicts classes by.

        Args:
            outputs: The network's outputs.

        Returns:
            The head's logits, or those of an objective with centres, or None if nothing classifies.
        """
        found = [outputs.get("logits"), *(objective.logits(outputs) for objective in self.blueprint.objectives)]
        return next((logits for logits in found if logits is not None), None)

    def losses(self, batch: Batch) -> Losses:
        """Add up the objectives, under mixup while training. See `Task.losses`."""
        clips, frontend = clips_of(batch), self.network.frontend
        classes = batch["target"] if "target" in batch else clips.new_zeros(len(clips), dtype=torch.long)
        targets = Targets(classes, {name: batch["attributes"][name] for name in self.network.attributes})
        blend = mix = self.mixup.draw(len(clips), clips.device) if self.mixup and self.training else Blend()
        if self._mixes_waveforms and clips.ndim == 2:
            clips, mix = blend(clips), Blend()
        if "waveform" in batch:
            features = features_of(frontend, clips, batch.get("warp"))
        else:
            assert isinstance(frontend, LogSTFT)
            features = frontend.standardised(clips.mT[:, None])
        outputs = self.network.from_features(masked(features, batch.get("masks")), clips, mix)

        def blended(measure: Callable[[Outputs, Targets], Tensor]) -> Tensor:
            if blend.permutation is None:
                return measure(outputs, targets)
            return torch.lerp(measure(outputs, targets[blend.permutation]), measure(outputs, targets), blend.lam)

        total = 0 * sum(value.sum() for value in outputs.values())  # DDP wants a gradient for every head
        figures: dict[str, Tensor] = {}
        with torch.autocast(self.device.type, enabled=False):
            for objective in self.blueprint.objectives:
                term = blended(objective)
                name = re.sub("(?<=[a-z])(?=[A-Z])", "_", type(objective).__name__).lower()
                figures[f"{name}_{len(figures)}" if name in figures else name] = term.detach()
                total = total + objective.weight * term
            with torch.no_grad():
                if (logits := self.class_logits(outputs)) is not None:
                    figures["accuracy"] = blended(lambda _, own: (logits.argmax(1) == own.classes).float().mean())
        return Losses(torch.as_tensor(total), figures)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Compute the loss of held-out clips, or score test clips.

        Args:
            batch: Anything that `as_batch` takes.
            batch_idx: Its number.
            dataloader_idx: Its loader's number.

        Returns:
            For test clips, what `predict_step` gives.
        """
        step = self.predict_step if "anomaly" in as_batch(batch) else super().validation_step
        return step(batch, batch_idx)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Do the same as in validation, but log under `test/`. See `NetworkTask.validation_step`."""
        return self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        """Score a batch of windows.

        Args:
            batch: Anything that `as_batch` takes.
            batch_idx: Its number.
            dataloader_idx: Its loader's number.

        Returns:
            The network's outputs, and each window's `path`, `start` and `end` if the batch has them. With a
                `ClipDataModule`, whose normal clips are the references, there is also each window's `score`.
        """
        batch = as_batch(batch)
        result = {key: batch[key] for key in ("path", "start", "machine", "section") if key in batch}
        if "start" in batch:
            result["end"] = [start + batch["waveform"].shape[-1] / self.network.sample_rate for start in batch["start"]]
        if self.detector is None or "section" not in batch:
            return result | self.network(batch["waveform"])
        scores, outputs = self.detector.profile(batch["machine"], batch["section"]).score_windows(batch["waveform"])
        return result | list(outputs.values())[-1] | {"score": scores[:, LASTING]}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Describe the network and the task, so that the checkpoint opens without its config.

        Args:
            checkpoint: Lightning's checkpoint, which is added to.
        """
        checkpoints.describe_task(self, checkpoint)
        trainer = self.trainer
        if self.compact and trainer.is_last_batch and 0 < (trainer.max_epochs or 0) <= trainer.current_epoch + 1:
            checkpoint["optimizer_states"] = []

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take the checkpoint's network. Training on with other classes or another network is refused.

        Args:
            checkpoint: Lightning's checkpoint.
        """
        stored = checkpoints.entry(checkpoint)["network"]
        try:
            trainer = self.trainer
        except RuntimeError:
            trainer = None
        if trainer and trainer.state.fn == "fit":
            checkpoints.check_resumable(checkpoint, self)
        if not self.is_built or describe(self.network) != stored:
            self.adopt(rebuild(stored))
        checkpoints.upgrade(checkpoint, self)
        if trainer and isinstance(data := trainer.datamodule, ServesTasks):  # type: ignore[attr-defined]
            data.serve(self.requirements())

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Open a checkpoint of this task, without its config.

        Args:
            checkpoint_path: What `asd fit` or a Trainer wrote.
            *args: Lightning's other arguments, such as `map_location`.
            **kwargs: The same, and any of the task's arguments in place of the stored ones. An `lr_scheduler` is not
                stored, and neither is an optimiser from outside `torch.optim`.

        Returns:
            The task with its trained network.
        """
        path = Path(checkpoint_path)
        checkpoint = checkpoints.load(path)
        if (stored := checkpoints.entry(checkpoint, path).get("task", {}).get("class")) not in (None, cls.__name__):
            raise AsdError(f"{path}: this is a checkpoint of {stored}, not of {cls.__name__}")
        task = super().load_from_checkpoint(path, *args, **checkpoints.task_arguments(checkpoint) | kwargs)
        task.snapshots = checkpoints.snapshot_files(path, checkpoint)
        return task
