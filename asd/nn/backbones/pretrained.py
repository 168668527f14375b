"""A pre-trained audio encoder as the backbone."""

from torch import Tensor, distributed

from asd.errors import AsdError, UnsuitableDataError, missing_extra
from asd.nn.backbones.base import Backbone
from asd.nn.encoders import Encoder


class EncoderBackbone(Backbone):
    """An encoder's tokens, pooled over time for each frequency band. Use it with the `Waveform` front end.

    Args:
        channels: Channels of the features. Only the first is used.
        bins: Bins of the features. It must be 1.
        encoder: The pre-trained model. By default it is frozen.
        lora_rank: Fine-tune the attention's query and value through LoRA of this rank. In timm's models the key
            shares their matrix, and is tuned too.
        fine_tune: Train all of the encoder's weights instead.
    """

    def __init__(self, channels: int, bins: int, encoder: Encoder, lora_rank: int = 0, fine_tune: bool = False) -> None:
        super().__init__()
        if bins != 1:
            raise UnsuitableDataError(
                "EncoderBackbone makes its own spectra, so it needs audio and the front end asd.nn.Waveform"
            )
        self.encoder, self.size = encoder, encoder.bands * encoder.size
        if lora_rank and fine_tune:
            raise AsdError("fine_tune trains all of the encoder's weights, so set lora_rank to 0")
        encoder.requires_grad_(fine_tune)
        if lora_rank:
            try:
                from peft import LoraConfig, inject_adapter_in_model
            except ImportError:
                raise missing_extra("LoRA", "pretrained") from None
            config = LoraConfig(r=lora_rank, lora_alpha=lora_rank, target_modules=encoder.family.lora_targets)
            inject_adapter_in_model(config, encoder.model)
        encoder.train()

    def forward(self, features: Tensor) -> Tensor:
        """Concatenate the pooled tokens of the frequency bands. See `Backbone.forward`."""
        embedding = self.encoder.grid(features[:, 0, 0]).flatten(1)
        if self.training and distributed.is_initialized():  # DDP wants gradients also for the layers that are not used
            return embedding + 0 * sum(weight.sum() for weight in self.encoder.parameters() if weight.requires_grad)
        return embedding
