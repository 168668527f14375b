"""Pre-trained audio encoders from `transformers`: the AST family, which includes SSAST, and Whisper."""

import hashlib
import math
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from asd.errors import AsdError, missing_extra, unknown
from asd.nn.extractor import Extractor, Outputs
from asd.nn.filterbanks import KaldiFilterbank, WhisperFilterbank

AST = "audio-spectrogram-transformer"
_FAMILIES = (AST, "whisper")
_TEXT_SETTINGS = ("model_type", "hidden_act", "activation_function")


class Encoder(Extractor):
    """A frozen encoder. Its `embedding` is the mean token of each frequency band: (batch, bands, size).

    Args:
        name: A Hugging Face model name, or a folder that `save_pretrained` or a masked-patch fit wrote.
        config: In place of `name`, the model's `transformers` settings; the weights are then random.
        mean: An AST model's filterbank mean. With `name` it is read from the model's config if it is there.
        deviation: The same for the standard deviation.
    """

    fetching = ("name",)
    sample_rate = 16000

    def __init__(
        self,
        name: str | None = None,
        config: dict[str, Any] | None = None,
        mean: float = -4.2677393,
        deviation: float = 4.5689974,
    ) -> None:
        super().__init__()
        if (name is None) == (config is None):
            raise AsdError("an Encoder needs the name of a model or folder, or a config, and not both")
        self.model = (_load(name) if name is not None else _build(config or {})).requires_grad_(False).eval()
        settings = self.model.config
        self.size = settings.hidden_size
        self.filterbank: KaldiFilterbank | WhisperFilterbank
        if settings.model_type == AST:
            mean, deviation = getattr(settings, "fbank_statistics", (mean, deviation))
            self.filterbank = KaldiFilterbank(settings.num_mel_bins, mean, deviation)
            self.frames, self.stride, self.extra_tokens = settings.max_length, settings.time_stride, 2
            self.bands = (settings.num_mel_bins - settings.patch_size) // settings.frequency_stride + 1
        else:
            self.filterbank = WhisperFilterbank(settings.num_mel_bins)
            self.frames, self.stride, self.extra_tokens = 2 * settings.max_source_positions, 2, 0
            self.bands = 1
        self._statistics = {"mean": mean, "deviation": deviation}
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
        return {"config": _architecture(self.model.config.to_dict()), **self._statistics}

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, whatever `mode` is. See `Module.train`."""
        return super().train(False)

    def forward(self, waveform: Tensor) -> Outputs:
        """Give the result of `grid` as the `embedding`. See `Extractor.forward`."""
        return {"embedding": self.grid(waveform)}

    def grid(self, waveform: Tensor) -> Tensor:
        """Average each frequency band's tokens over time.

        A clip is cut into pieces of the model's length, and the last piece is padded. Tokens that start in the padding
        are left out of the mean.

        Args:
            waveform: Of shape (batch, samples), at 16 kHz.

        Returns:
            The mean tokens, of shape (batch, bands, size).
        """
        with torch.autocast(waveform.device.type, enabled=False):
            features = self.filterbank(waveform.float())
        batch, frames, bins = features.shape
        pieces = (frames + self.frames - 1) // self.frames
        padded = functional.pad(features, (0, 0, 0, pieces * self.frames - frames), value=self.filterbank.padding)
        tokens = self.tokens(padded.reshape(-1, self.frames, bins))
        steps = tokens.shape[2]
        tokens = tokens.reshape(batch, -1, self.bands, steps, self.size)
        starts = torch.arange(pieces)[:, None] * self.frames + torch.arange(steps) * self.stride
        covered = (starts < frames).to(tokens)[None, :, None, :, None]
        return (tokens * covered).sum((1, 3)) / covered.sum()

    def tokens(self, features: Tensor) -> Tensor:
        """Run the transformer.

        Args:
            features: Filterbank features of shape (batch, frames, bins), with as many frames as the model takes.

        Returns:
            The last layer's tokens without AST's two class tokens, of shape (batch, bands, steps, size).
        """
        hidden = self.model(features if self.extra_tokens else features.mT).last_hidden_state
        return hidden[:, self.extra_tokens :].unflatten(1, (self.bands, -1))


def _forget_digest(encoder: Encoder, _keys: object) -> None:
    vars(encoder).pop("digest", None)


def _architecture(settings: dict[str, Any]) -> dict[str, Any]:
    """Keep the settings that shape the model. Others can name code or files, so they are not stored or accepted."""
    return {
        key: value
        for key, value in settings.items()
        if not key.startswith("_")
        and (key in _TEXT_SETTINGS or (isinstance(value, int | float) and math.isfinite(value)))
    }


def _transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise missing_extra("a pre-trained encoder", "pretrained") from None
    return transformers


def _build(config: dict[str, Any]) -> Any:
    transformers, settings = _transformers(), _architecture(config)
    family = settings.pop("model_type", AST)
    if family not in _FAMILIES:
        raise unknown("encoder family", family, _FAMILIES)
    if family == AST:
        return transformers.ASTModel(transformers.ASTConfig(**settings))
    return transformers.models.whisper.modeling_whisper.WhisperEncoder(transformers.WhisperConfig(**settings))


def _load(name: str) -> Any:
    transformers = _transformers()
    try:
        family = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
        if family not in _FAMILIES:
            raise AsdError(f"{name}: {unknown('encoder family', family, _FAMILIES)}")
        model, report = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise AsdError(f"{name}: cannot load this model: {str(error).splitlines()[0]}") from None
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("decoder.")):
        raise AsdError(f"{name}: {len(missing)} weights are missing, such as {missing[0]}")
    return model if family == AST else model.encoder
