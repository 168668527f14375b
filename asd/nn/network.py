"""The trainable network: any front end with any backbone, and the heads that a task asks for."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from asd.audio import FeatureSettings, InputSettings
from asd.errors import AsdError
from asd.nn.backbones.autoencoders import Autoencoder
from asd.nn.backbones.base import Backbone
from asd.nn.backbones.timm_models import Timm
from asd.nn.encoders import Encoder
from asd.nn.extractor import Extractor, Outputs
from asd.nn.frontends import FrontEnd, Precomputed
from asd.nn.reuse import clip_vectors


class Network(Extractor):
    """Gives `embedding`, and as far as it has the heads: `logits`, `attribute/NAME`, `error` and `residual`.

    Args:
        frontend: Turns waveforms into features.
        backbone: Turns features into an embedding.
        classes: The names of the classes.
        attributes: The values of each attribute that gets a head.
        encoder: A frozen encoder, whose vector for the clip is joined in.
        reconstruct: Give a backbone that has no decoder a linear one, which predicts the clip's mean spectrum.
        head: Give the classes a linear head, whose output is `logits`.
        join: Where the encoder's vector goes. At the `input` it is projected onto the bins and becomes one more
            channel of the features, so the backbone needs a channel more than the front end gives.
    """

    if_absent: ClassVar[dict[str, Any]] = {"join": "embedding"}

    def __init__(
        self,
        frontend: FrontEnd,
        backbone: Backbone,
        classes: list[str] | None = None,
        attributes: dict[str, list[str]] | None = None,
        encoder: Encoder | None = None,
        reconstruct: bool = False,
        head: bool = True,
        join: Literal["input", "embedding"] = "input",
    ) -> None:
        super().__init__()
        self.frontend, self.backbone, self.encoder = frontend, backbone, encoder
        self.sample_rate = frontend.sample_rate
        self.classes, self.attributes = classes or [], attributes or {}
        for part in self.modules():
            if isinstance(part, Encoder) and part.sample_rate != self.sample_rate:
                raise AsdError(f"the encoder needs {part.sample_rate} Hz, and the front end has {self.sample_rate} Hz")
        self.size = backbone.size + (encoder.size if encoder and join == "embedding" else 0)
        self.projection = None
        if encoder and join == "input":  # clips' vectors differ little, so each dimension is standardised first
            self.projection = nn.Sequential(nn.BatchNorm1d(encoder.size), nn.Linear(encoder.size, frontend.bins))
        self.head = nn.Linear(self.size, len(self.classes)) if self.classes and head else None
        self.attribute_heads = nn.ModuleList(nn.Linear(self.size, len(names)) for names in self.attributes.values())
        needs_decoder = reconstruct and not isinstance(backbone, Autoencoder)
        self.decoder = nn.Linear(self.size, frontend.bins) if needs_decoder else None

    @property
    def output_names(self) -> set[str]:
        """The names of the outputs that `forward` gives in evaluation mode."""
        names = {"embedding", *(f"attribute/{name}" for name in self.attributes)}
        if self.head:
            names |= {"logits", "window_log_odds"} if self._scores_windows else {"logits"}
        if self.decoder or isinstance(self.backbone, Autoencoder):
            names |= {"error", "residual", "residual_moment"}
        return names

    @property
    def _scores_windows(self) -> bool:
        return isinstance(self.backbone, Timm) and bool(self.backbone.frames) and self.size == self.backbone.size

    def check_input(self, settings: InputSettings, name: str) -> None:
        """Refuse audio for a network of features, and the other way round, and features of another shape.

        Args:
            settings: What the clips are.
            name: One of them, for the error.
        """
        ours, theirs = (
            f"features of {own.bins} by {own.frames}" if isinstance(own, Precomputed | FeatureSettings) else "audio"
            for own in (self.frontend, settings)
        )
        if ours != theirs:
            raise AsdError(f"{name}: it holds {theirs}, and the network takes {ours}")

    def forward(self, waveform: Tensor) -> Outputs:
        """Run the whole network.

        Args:
            waveform: A batch of waveforms, or of arrays if the front end is `Precomputed`.

        Returns:
            The outputs by name, in float32.
        """
        return self.from_features(self.frontend(waveform), waveform)

    def from_features(
        self, features: Tensor, waveform: Tensor, mix: Callable[[Tensor], Tensor] = lambda batch: batch
    ) -> Outputs:
        """Run all that comes after the front end.

        Args:
            features: What the front end gave, perhaps augmented.
            waveform: The batch that they came from, for the encoder.
            mix: Blends the clips of a batch, for mixup.

        Returns:
            The outputs by name, in float32.
        """
        features, residuals, outputs = mix(features), None, {}
        vector = mix(clip_vectors(self.encoder, waveform)) if self.encoder else None
        if self.projection:
            channel = self.projection(vector)[:, None, :, None].expand(-1, -1, -1, features.shape[3])
            features = torch.cat([features, channel.to(features.dtype)], 1)

        if isinstance(self.backbone, Autoencoder):
            embedding, residuals = self.backbone.reconstruct(features)
        elif isinstance(self.backbone, Timm) and self.head and self._scores_windows:
            by_window = self.backbone.window_embeddings(features)
            embedding, outputs["window_log_odds"] = by_window.mean(1), _log_odds(self.head(by_window).float()).mean(1)
        else:
            embedding = self.backbone(features)
        if vector is not None and not self.projection:
            embedding = torch.cat([embedding, vector.to(embedding.dtype)], 1)
        if self.decoder:
            residuals = features[:, 0].mT - self.decoder(embedding)[:, None]

        outputs["embedding"] = embedding
        if self.head:
            outputs["logits"] = self.head(embedding)
        for name, head in zip(self.attributes, self.attribute_heads, strict=True):
            outputs[f"attribute/{name}"] = head(embedding)
        if residuals is not None:
            outputs |= self._summarise(residuals.float())
        return {name: value.float() for name, value in outputs.items()}

    def _summarise(self, residuals: Tensor) -> Outputs:
        """Reduce per-frame residuals (batch, frames, bins) to outputs whose size does not depend on the length."""
        outputs = {"error": residuals.square().mean((1, 2)), "residual": residuals.mean(1)}
        if not self.training:
            outputs["residual_moment"] = residuals.mT @ residuals / residuals.shape[1]
        return outputs


def _log_odds(logits: Tensor) -> Tensor:
    """Compute log((1 - p) / p) of every class, along the last dimension."""
    itself = torch.eye(logits.shape[-1], device=logits.device)
    return (logits[..., None, :] - 1e30 * itself).logsumexp(-1) - logits
