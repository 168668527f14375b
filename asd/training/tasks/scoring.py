"""The base of the tasks whose network goes into a detector."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, Literal

import torch
from lightning import Callback
from torch import Tensor, nn

from asd.detector.evidence import pick
from asd.errors import AsdError
from asd.nn import Autoencoder, Backbone, Encoder, FrontEnd, Network, Outputs
from asd.parts import describe
from asd.scorers import Scorer
from asd.training import checkpoints
from asd.training.callbacks.last_epochs import LastEpochs
from asd.training.callbacks.scoring import Scoring
from asd.training.examples import Examples
from asd.training.mixup import Blend, Mixup
from asd.training.objectives import Objective, Targets
from asd.training.tasks.base import Task
from asd.training.winograd import Winograd


class ScoringTask(Task):
    """Any front end and backbone, trained with any objectives.

    Args:
        frontend: Waveforms to features.
        backbone: Features to an embedding.
        objectives: The losses, each with its weight. The task has a default.
        scorer: How clips are scored for metrics, and by `asd build`. The task has a default.
        mixup: Blend clips within a batch.
        encoder: A Hugging Face name or a folder. The frozen model's clip vector is joined to the embedding.
        last_epochs: Score with the mean of this many last epochs' scores. Their weights are all kept.
        kernels: `fast` trains with Winograd's convolutions on a CPU, `stock` with torch's own, and `compiled` through
            `torch.compile`, which needs a C++ compiler and is slow to start.
    """

    scorer: Scorer
    network: Network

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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._frontend, self.make_backbone, self.encoder = [frontend], backbone, encoder  # owned by the network alone
        self.sample_rate, self.mixup, self.last_epochs = frontend.sample_rate, mixup, last_epochs
        self.kernels = kernels
        self._objectives = objectives or self.default_objectives()
        object.__setattr__(self, "scorer", scorer or self.default_scorer())  # no submodule: it is fitted anew each time
        self.snapshots: Sequence[Network] = ()

    def default_objectives(self) -> list[Objective]:
        raise NotImplementedError

    def default_scorer(self) -> Scorer:
        raise NotImplementedError

    def build(self, examples: Examples) -> None:
        needs_attributes = any(objective.needs_attributes for objective in self._objectives)
        self._build(
            examples.classes if len(examples.classes) > 1 else [], examples.attributes if needs_attributes else {}
        )

    def _build(self, classes: list[str], attributes: dict[str, list[str]]) -> None:
        (frontend,) = self._frontend
        self.network = Network(
            frontend,
            self.make_backbone(frontend.channels, frontend.bins),
            classes,
            attributes,
            Encoder(self.encoder) if self.encoder else None,
            any(objective.needs_decoder for objective in self._objectives),
        )
        for objective in self._objectives:
            objective.bind(self.network)
        self.objectives = nn.ModuleList(self._objectives)

    def configure_callbacks(self) -> list[Callback]:
        return [Scoring(), *([LastEpochs(self.last_epochs)] if self.last_epochs > 1 else [])]

    def on_fit_start(self) -> None:
        self.data.augmentation.check(self.network.frontend, self.encoder is not None)
        if self.kernels == "compiled":
            backbone = self.network.backbone
            for part in (backbone.encoder, backbone.decoder) if isinstance(backbone, Autoencoder) else (backbone,):
                part.compile()

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.kernels == "compiled":  # each new momentum would compile again, and a long fit needs no head start
            self._norms = []

    def forward(self, waveform: Tensor) -> Outputs:
        return self.network(waveform)

    def losses(self, batch: dict[str, Any]) -> tuple[Tensor, dict[str, Tensor]]:
        waveform, targets = (
            batch["waveform"],
            Targets(batch["target"], batch["attributes"] if self.network.attributes else {}),
        )
        blend = mix = self.mixup.draw(len(waveform)) if self.mixup else Blend()
        if self.mixup and self.mixup.level == "waveform":
            waveform, mix = blend(waveform), Blend()
        seeds, cropped = batch["seed"].tolist(), bool(self.data.crop)
        features = self.data.augmentation.features(self.network.frontend, waveform, seeds, cropped)
        with Winograd() if self.kernels == "fast" and self.device.type == "cpu" else nullcontext():
            outputs = self.network.from_features(features, waveform, mix)

        total = sum(value.sum() for value in outputs.values()) * torch.zeros(())  # DDP wants a gradient for every head
        terms: dict[str, Tensor] = {}
        with torch.autocast(self.device.type, enabled=False):
            for objective in self._objectives:
                term = objective(outputs, targets)
                if blend.partners is not None:
                    term = blend.share * term + (1 - blend.share) * objective(outputs, targets[blend.partners])
                name = re.sub("(?<=[a-z])(?=[A-Z])", "_", type(objective).__name__).lower()
                terms[f"{name}_{len(terms)}" if name in terms else name] = term.detach()
                total = total + objective.weight * term
        return total, terms

    def validation_step(self, batch: dict[str, Any], batch_index: int) -> dict[str, Any]:
        """An item's outputs in float32: for each snapshot, for each window."""
        reads = {"embedding", *self.scorer.reads}
        networks = self.snapshots or [self.network]
        heard: list[list[Outputs]] = [[] for _ in networks]
        with torch.autocast(self.device.type, enabled=False):
            for samples in batch["windows"]():
                window = torch.tensor(samples, device=self.device)[None]
                for network, own in zip(networks, heard, strict=True):
                    own.append({name: value.cpu() for name, value in pick(network(window), reads).items()})
        return {"index": batch["index"], "heard": heard}

    def test_step(self, batch: dict[str, Any], batch_index: int) -> dict[str, Any]:
        return self.validation_step(batch, batch_index)

    def predict_step(self, batch: dict[str, Any], batch_index: int) -> dict[str, Any]:
        return self.validation_step(batch, batch_index)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(checkpoints.KEY, {}).update(
            network=describe(self.network),
            scorer=describe(self.scorer),
            scope=asdict(self.data.scope),
            audio={"channel": self.data.channel, "window": self.data.window},
            heard=checkpoints.heard_spans(self.data.examples.windows),
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Scoring takes the checkpoint's classes. Training on with other classes or another network is refused."""
        stored = checkpoint[checkpoints.KEY]["network"]["init_args"]
        if not hasattr(self, "network"):
            self._build(stored["classes"], stored["attributes"])
        for name, value in describe(self.network)["init_args"].items():
            if value != stored[name]:
                raise AsdError(
                    f"the checkpoint was trained with other {name}: it has {stored[name]}, this run has {value}"
                )
