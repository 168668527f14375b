"""A pre-trained audio encoder of any family, with its tokens pooled over time."""

import hashlib
from functools import cached_property
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional

from asd.errors import AsdError
from asd.nn import encoder_keys
from asd.nn.encoder_families import loaded, rebuilt
from asd.nn.extractor import Extractor, Outputs

_DEVIATION_POWER = 8


class Encoder(Extractor):
    """AST, SSAST, Whisper, CLAP or an audio model of timm. Its `embedding` has the shape (batch, bands, size).

    It is frozen, unless an `EncoderBackbone` trains it.

    Args:
        name: A Hugging Face model name, or a folder that `save_pretrained` or a masked-patch fit wrote. A model of timm
            is named `hf_hub:NAME` or `local-dir:FOLDER`.
        config: In place of `name`, the model's settings; the weights are then random.
        mean: The mean of the Kaldi filterbank that AST and timm's models take. A model's config may give it instead.
        deviation: The same for the standard deviation.
        layer: The layer whose tokens are taken, from 1. By default they are the model's output.
        pooling: How a band's tokens are pooled over time. `deviation` is a mean in which a token at the distance d from
            the plain mean has the weight (1 + d / max d) to the power 8, so that short sounds count for more.
    """

    fetching = ("name",)
    sample_rate = 16000

    def __init__(
        self,
        name: str | None = None,
        config: dict[str, Any] | None = None,
        mean: float = -4.2677393,
        deviation: float = 4.5689974,
        layer: int | None = None,
        pooling: Literal["mean", "max", "deviation"] = "mean",
    ) -> None:
        super().__init__()
        if (name is None) == (config is None):
            raise AsdError("an Encoder needs the name of a model or folder, or a config, and not both")
        self.family = loaded(name) if name is not None else rebuilt(config or {})
        if layer is not None and not 1 <= layer <= self.family.layers:
            raise AsdError(f"this encoder has the layers 1 to {self.family.layers}, and no layer {layer}")
        self.model, self.layer, self.pooling = self.family.model.requires_grad_(False).eval(), layer, pooling
        mean, deviation = getattr(getattr(self.model, "config", None), "fbank_statistics", (mean, deviation))
        self.filterbank = self.family.filterbank(mean, deviation)
        self._statistics = {"mean": mean, "deviation": deviation}
        self.sample_rate, self.frames = self.family.sample_rate, self.family.frames
        self.bands, self.size = self.family.shape(self.filterbank.bank.shape[1], layer)
        self.register_state_dict_post_hook(encoder_keys.to_published)
        self.register_load_state_dict_pre_hook(encoder_keys.to_installed)
        self.register_load_state_dict_post_hook(_forget_digest)

    @cached_property
    def digest(self) -> str:
        """A hash of the settings and weights. It is made again after other weights are loaded."""
        digest = hashlib.sha256(repr(sorted(self.stored_arguments().items())).encode())
        for weight in self.parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def stored_arguments(self) -> dict[str, Any]:
        """Store the model's architecture in place of its name. See `Part.stored_arguments`."""
        return {"config": self.family.settings, **self._statistics, "layer": self.layer, "pooling": self.pooling}

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode unless some weight is trained. See `Module.train`."""
        return super().train(mode and any(weight.requires_grad for weight in self.parameters()))

    def forward(self, waveform: Tensor) -> Outputs:
        """Give the result of `grid` as the `embedding`. See `Extractor.forward`."""
        return {"embedding": self.grid(waveform)}

    def grid(self, waveform: Tensor) -> Tensor:
        """Pool each frequency band's tokens over time.

        A clip is cut into pieces of the model's length, and the last piece is padded. Tokens that start in the padding
        are left out.

        Args:
            waveform: Of shape (batch, samples), at the encoder's `sample_rate`.

        Returns:
            The pooled tokens, of shape (batch, bands, size).
        """
        with torch.autocast(waveform.device.type, enabled=False):
            features = self.filterbank(waveform.float())
        batch, frames, bins = features.shape
        pieces = (frames + self.frames - 1) // self.frames
        padded = functional.pad(features, (0, 0, 0, pieces * self.frames - frames), value=self.filterbank.padding)
        tokens = self.tokens(padded.reshape(-1, self.frames, bins))
        steps = tokens.shape[2]
        tokens = tokens.reshape(batch, -1, self.bands, steps, self.size)
        stride = self.family.stride or self.frames // steps
        piece, step = (torch.arange(count, device=tokens.device) for count in (pieces, steps))
        starts = piece[:, None] * self.frames + step * stride
        covered = (starts < frames).to(tokens)[None, :, None, :, None]
        if self.pooling == "max":
            return tokens.masked_fill(covered == 0, -torch.inf).amax((1, 3))
        mean = (tokens * covered).sum((1, 3)) / covered.sum()
        if self.pooling == "mean":
            return mean
        distances = torch.linalg.vector_norm(tokens - mean[:, None, :, None], dim=4, keepdim=True) * covered
        weights = (1 + distances / distances.amax((1, 3), keepdim=True).clamp(min=1e-12)) ** _DEVIATION_POWER * covered
        return (tokens * weights).sum((1, 3)) / weights.sum((1, 3))

    def tokens(self, features: Tensor) -> Tensor:
        """Run the transformer.

        Args:
            features: Filterbank features of shape (batch, frames, bins), with as many frames as the model takes.

        Returns:
            The chosen layer's tokens without any class tokens, of shape (batch, bands, steps, size).
        """
        return self.family.tokens(features, self.layer)


def _forget_digest(encoder: Encoder, _keys: object) -> None:
    vars(encoder).pop("digest", None)
