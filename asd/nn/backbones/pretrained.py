"""A pre-trained audio encoder as the backbone."""

from torch import Tensor

from asd.errors import UnsuitableDataError, missing_extra
from asd.nn.backbones.base import Backbone
from asd.nn.encoders import Encoder


class EncoderBackbone(Backbone):
    """An encoder's tokens, pooled over time for each frequency band. Use it with the `Waveform` front end.

    Args:
        channels: Channels of the features. Only the first is used.
        bins: Bins of the features. It must be 1.
        encoder: The pre-trained model. Its own weights stay frozen.
        lora_rank: Fine-tune the attention's query and value through LoRA of this rank; 0 trains nothing.
    """

    def __init__(self, channels: int, bins: int, encoder: Encoder, lora_rank: int = 0) -> None:
        super().__init__()
        if bins != 1:
            raise UnsuitableDataError(
                "EncoderBackbone makes its own spectra, so it needs audio and the front end asd.nn.Waveform"
            )
        self.encoder, self.size = encoder, encoder.bands * encoder.size
        if lora_rank:
            try:
                from peft import LoraConfig, inject_adapter_in_model
            except ImportError:
                raise missing_extra("LoRA", "pretrained") from None
            config = LoraConfig(r=lora_rank, lora_alpha=lora_rank, target_modules=r".*\.(query|value|q_proj|v_proj)")
            inject_adapter_in_model(config, encoder.model)

    def forward(self, features: Tensor) -> Tensor:
        """Concatenate the mean tokens of the frequency bands. See `Backbone.forward`."""
        return self.encoder.grid(features[:, 0, 0]).flatten(1)
