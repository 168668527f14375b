"""One adapter for each family of pre-trained encoders: how it is loaded and rebuilt, and where its tokens are."""

import math
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from asd.errors import AsdError, missing_extra, unknown
from asd.nn.filterbanks import ClapFilterbank, KaldiFilterbank, WhisperFilterbank

Settings = dict[str, Any]
_TEXT_SETTINGS = ("model_type", "hidden_act", "activation_function", "global_pool", "architecture")
_TIMM_PREFIXES = ("hf_hub:", "hf-hub:", "local-dir:")


class Family:
    """A loaded model, with what `Encoder` must know of it.

    Args:
        model: The library's model.
        settings: What `build` needs to make another like it.
    """

    name: ClassVar[str]
    sample_rate: ClassVar[int] = 16000
    lora_targets: ClassVar[str] = r".*\.(query|value|q_proj|v_proj)"
    keeps_lists: ClassVar[bool] = True
    """Whether lists among the settings shape the model."""
    frames: int
    """The length of the model's input."""
    layers: int
    stride: int | None = None
    """Frames from one token to the next, unless the tokens divide the frames evenly."""

    def __init__(self, model: Any, settings: Settings) -> None:
        self.model, self.settings = model, self.architecture(settings)

    @classmethod
    def architecture(cls, settings: Settings) -> Settings:
        """Keep the settings that shape the model. Others can name code or files, so they are not stored or accepted.

        Args:
            settings: The library's or a detector's.

        Returns:
            The numbers, and the few known texts.
        """

        def is_number(value: object) -> bool:
            return isinstance(value, int | float) and math.isfinite(value)

        return {
            key: list(value) if is_list else value
            for key, value in settings.items()
            for is_list in [cls.keeps_lists and isinstance(value, list | tuple) and all(map(is_number, value))]
            if not key.startswith(("_", "pretrained")) and (key in _TEXT_SETTINGS or is_number(value) or is_list)
        }

    @classmethod
    def build(cls, settings: Settings) -> Any:
        """Make a model with random weights.

        Args:
            settings: What `architecture` gave, without `model_type`.

        Returns:
            The model.
        """
        raise NotImplementedError

    def filterbank(self, mean: float, deviation: float) -> Any:
        """Make the features that the model was trained on.

        Args:
            mean: The mean of a Kaldi filterbank.
            deviation: Its standard deviation.

        Returns:
            A module from waveforms to (batch, frames, bins), with the `padding` that fills a short input.
        """
        raise NotImplementedError

    def tokens(self, features: Tensor, layer: int | None) -> Tensor:
        """Run the model.

        Args:
            features: Of shape (batch, frames, bins), with as many frames as the model takes.
            layer: The layer whose output is taken, from 1. None is the model's own, normalised output.

        Returns:
            The tokens without any class tokens, of shape (batch, bands, steps, size).
        """
        raise NotImplementedError

    def shape(self, bins: int, layer: int | None) -> tuple[int, int]:
        """Find the tokens' shape.

        Args:
            bins: Of the filterbank.
            layer: As for `tokens`.

        Returns:
            The number of bands, and the size of a token.
        """
        with torch.no_grad():
            _, bands, _, size = self.tokens(torch.zeros(1, self.frames, bins), layer).shape
        return bands, size


class AST(Family):
    """The audio spectrogram transformer, and SSAST in its form."""

    name, keeps_lists = "audio-spectrogram-transformer", False

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        own = model.config
        self.frames, self.layers, self.stride = own.max_length, own.num_hidden_layers, own.time_stride
        self.bands = (own.num_mel_bins - own.patch_size) // own.frequency_stride + 1

    @classmethod
    def build(cls, settings: Settings) -> Any:
        """See `Family.build`."""
        return _transformers().ASTModel(_transformers().ASTConfig(**settings))

    def filterbank(self, mean: float, deviation: float) -> Any:
        """See `Family.filterbank`."""
        return KaldiFilterbank(self.model.config.num_mel_bins, mean, deviation)

    def tokens(self, features: Tensor, layer: int | None) -> Tensor:
        """See `Family.tokens`."""
        return _hidden(self.model, features, layer)[:, 2:].unflatten(1, (self.bands, -1))

    def shape(self, bins: int, layer: int | None) -> tuple[int, int]:
        """See `Family.shape`."""
        return self.bands, self.model.config.hidden_size


class Whisper(Family):
    """Whisper's encoder. Its tokens span all frequencies, so it has one band."""

    name, keeps_lists, stride = "whisper", False, 2

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        self.frames, self.layers = 2 * model.config.max_source_positions, model.config.encoder_layers

    @classmethod
    def build(cls, settings: Settings) -> Any:
        """See `Family.build`."""
        return _transformers().models.whisper.modeling_whisper.WhisperEncoder(_transformers().WhisperConfig(**settings))

    def filterbank(self, mean: float, deviation: float) -> Any:
        """See `Family.filterbank`."""
        return WhisperFilterbank(self.model.config.num_mel_bins)

    def tokens(self, features: Tensor, layer: int | None) -> Tensor:
        """See `Family.tokens`."""
        return _hidden(self.model, features.mT, layer)[:, None]

    def shape(self, bins: int, layer: int | None) -> tuple[int, int]:
        """See `Family.shape`."""
        return 1, self.model.config.hidden_size


class CLAP(Family):
    """The audio tower of CLAP, without feature fusion. Its layers are the stages of a Swin transformer."""

    name, sample_rate = "clap_audio_model", 48000

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        own = model.config
        if own.enable_fusion:
            raise AsdError("this CLAP model uses feature fusion; take one without, such as laion/clap-htsat-unfused")
        self.folds, self.layers = own.spec_size // own.num_mel_bins, len(own.depths)
        self.frames = own.spec_size * self.folds

    @classmethod
    def build(cls, settings: Settings) -> Any:
        """See `Family.build`."""
        return _transformers().ClapAudioModel(_transformers().ClapAudioConfig(**settings))

    def filterbank(self, mean: float, deviation: float) -> Any:
        """See `Family.filterbank`."""
        return ClapFilterbank(self.model.config.num_mel_bins)

    def tokens(self, features: Tensor, layer: int | None) -> Tensor:
        """The model stacks stretches of time along the frequency axis, which is undone here. See `Family.tokens`."""
        maps = _hidden(self.model, features[:, None], layer)
        if layer is not None:
            maps = maps.unflatten(2, (self.folds, -1)).transpose(2, 3).flatten(3)
        return maps.permute(0, 2, 3, 1)


class TimmAudio(Family):
    """A vision transformer of timm that was trained on a Kaldi filterbank, such as AudioMAE."""

    name, lora_targets = "timm", r".*\.qkv"

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        patches = getattr(model, "patch_embed", None)
        if not hasattr(model, "blocks") or patches is None or patches.proj.in_channels != 1:
            raise AsdError("a timm encoder must be a vision transformer of one input channel, as audio models are")
        (self.frames, self.bins), self.layers = patches.img_size, len(model.blocks)

    @classmethod
    def build(cls, settings: Settings) -> Any:
        """See `Family.build`."""
        import timm

        arguments = dict(settings)
        if (name := arguments.pop("architecture")) not in timm.list_models():
            raise AsdError(f"timm has no architecture '{name}'")
        return timm.create_model(name, **arguments)

    def filterbank(self, mean: float, deviation: float) -> Any:
        """See `Family.filterbank`."""
        return KaldiFilterbank(self.bins, mean, deviation)

    def tokens(self, features: Tensor, layer: int | None) -> Tensor:
        """See `Family.tokens`."""
        options = {"norm": layer is None, "stop_early": True, "intermediates_only": True}
        (maps,) = self.model.forward_intermediates(features[:, None], [(layer or self.layers) - 1], **options)
        return maps.permute(0, 3, 2, 1)


_FAMILIES = {family.name: family for family in (AST, Whisper, CLAP, TimmAudio)}


def rebuilt(settings: Settings) -> Family:
    """Make a model with random weights.

    Args:
        settings: A family's `settings`. Without `model_type` it is an AST.

    Returns:
        The model in its adapter.
    """
    family = _family(settings.get("model_type", AST.name))
    model = family.build({key: value for key, value in family.architecture(settings).items() if key != "model_type"})
    return family(model, settings if family is TimmAudio else model.config.to_dict())


def loaded(name: str) -> Family:
    """Load a pre-trained model.

    Args:
        name: A Hugging Face name or a folder, for transformers. For timm it starts with `hf_hub:` or `local-dir:`.

    Returns:
        The model in its adapter.
    """
    try:
        return _from_timm(name) if name.startswith(_TIMM_PREFIXES) else _from_transformers(name)
    except AsdError as error:
        raise AsdError(f"{name}: {error}") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise AsdError(f"{name}: cannot load this model: {str(error).splitlines()[0]}") from None


def _from_timm(name: str) -> Family:
    import timm
    from timm.models import _hub  # timm has no public way to read a model's arguments

    source, _, place = name.partition(":")
    local = source == "local-dir"
    _, architecture, arguments = (
        _hub.load_model_config_from_path(Path(place)) if local else _hub.load_model_config_from_hf(place)
    )
    model = timm.create_model(name, pretrained=True, num_classes=0)
    return TimmAudio(model, {**arguments, "model_type": "timm", "architecture": architecture, "num_classes": 0})


def _from_transformers(name: str) -> Family:
    transformers = _transformers()
    kind = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    family = CLAP if kind == "clap" else _family(kind)
    model, report = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(("decoder.", "text_"))):
        raise AsdError(f"{len(missing)} weights are missing, such as {missing[0]}")
    model = model.encoder if family is Whisper else model.audio_model if kind == "clap" else model
    return family(model, model.config.to_dict())


def _family(name: str) -> type[Family]:
    if name not in _FAMILIES:
        raise unknown("encoder family", name, _FAMILIES)
    return _FAMILIES[name]


def _hidden(model: Any, features: Tensor, layer: int | None) -> Tensor:
    if layer is None:
        return model(features).last_hidden_state
    return model(features, output_hidden_states=True).hidden_states[layer]


def _transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise missing_extra("a pre-trained encoder", "pretrained") from None
    return transformers
