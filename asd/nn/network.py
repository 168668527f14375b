"""The trainable network: any front end with any backbone, and the heads that a task asks for."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from asd.errors import AsdError
from asd.nn.backbones.autoencoders import Autoencoder
from asd.nn.backbones.base import Backbone
from asd.nn.encoders import Encoder
from asd.nn.extractor import Extractor, Outputs
from asd.nn.frontends import FrontEnd
from asd.nn.reuse import clip_vectors


class Network(Extractor):
    """Gives `embedding`, and as far as it has the heads: `logits`, `attribute/NAME`, `error` and `residual`.

    Args:
        frontend: Waveforms to features.
        backbone: Features to an embedding.
        classes: The names of the logits.
        attributes: The values of each attribute that gets a head.
        encoder: A frozen encoder whose clip vector is joined to the embedding.
        reconstruct: Give a backbone that has no decoder a linear one, which predicts the clip's mean spectrum.
    """

    def __init__(
        self,
        frontend: FrontEnd,
        backbone: Backbone,
        classes: list[str] | None = None,
        attributes: dict[str, list[str]] | None = None,
        encoder: Encoder | None = None,
        reconstruct: bool = False,
    ) -> None:
        super().__init__()
        self.frontend, self.backbone, self.encoder = frontend, backbone, encoder
        self.sample_rate = frontend.sample_rate
        self.classes, self.attributes = classes or [], attributes or {}
        for part in self.modules():
            if isinstance(part, Encoder) and part.sample_rate != self.sample_rate:
                raise AsdError(f"the encoder needs {part.sample_rate} Hz, and the front end has {self.sample_rate} Hz")
        self.size = backbone.size + (encoder.size if encoder else 0)
        self.head = nn.Linear(self.size, len(self.classes)) if self.classes else None
        self.attribute_heads = nn.ModuleList(nn.Linear(self.size, len(names)) for names in self.attributes.values())
        needs_decoder = reconstruct and not isinstance(backbone, Autoencoder)
        self.decoder = nn.Linear(self.size, frontend.bins) if needs_decoder else None

    def forward(self, waveform: Tensor) -> Outputs:
        return self.from_features(self.frontend(waveform), waveform)

    def from_features(
        self, features: Tensor, waveform: Tensor, mix: Callable[[Tensor], Tensor] = lambda batch: batch
    ) -> Outputs:
        """The rest of `forward`. `mix` blends the clips of a batch, for mixup."""
        features, residuals = mix(features), None
        if isinstance(self.backbone, Autoencoder):
            embedding, residuals = self.backbone.reconstruct(features)
        else:
            embedding = self.backbone(features)
        if self.encoder:
            vector = mix(clip_vectors(self.encoder, waveform))
            embedding = torch.cat([embedding, vector.to(embedding.dtype)], 1)
        if self.decoder:
            residuals = features[:, 0].mT - self.decoder(embedding)[:, None]

        outputs = {"embedding": embedding}
        if self.head:
            outputs["logits"] = self.head(embedding)
        for name, head in zip(self.attributes, self.attribute_heads, strict=True):
            outputs[f"attribute/{name}"] = head(embedding)
        if residuals is not None:
            outputs |= self._summarise(residuals.float())
        return {name: value.float() for name, value in outputs.items()}

    def _summarise(self, residuals: Tensor) -> Outputs:
        """From per-frame residuals (batch, frames, bins) to outputs whose size does not depend on the length."""
        outputs = {"error": residuals.square().mean((1, 2)), "residual": residuals.mean(1)}
        if not self.training:
            outputs["residual_moment"] = residuals.mT @ residuals / residuals.shape[1]
        return outputs
