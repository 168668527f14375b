"""Any image model from timm."""

from torch import Tensor

from asd.errors import AsdError
from asd.nn.backbones.base import Backbone
from asd.nn.spectra import at_least


class Timm(Backbone):
    """A timm model that takes any image size, such as resnet18, resnet34 or mobilenetv2_050.

    Args:
        name: The model's name in timm.
        pretrained: Start from timm's published weights, which are downloaded.
        frames: Hear the clip as windows of this many frames, and average their embeddings.
        hop: Frames from one such window to the next.
    """

    fetching = ("pretrained",)

    def __init__(
        self,
        channels: int,
        bins: int,
        name: str = "resnet34",
        pretrained: bool = False,
        frames: int | None = None,
        hop: int = 8,
    ) -> None:
        import timm

        super().__init__()
        if ":" in name or not timm.is_model(name):  # a prefix such as hf-hub: would fetch a config
            raise AsdError(f"timm has no model '{name}'; timm.list_models() gives the names")
        self.model = timm.create_model(name, pretrained=pretrained, in_chans=channels, num_classes=0)
        self.size = getattr(self.model, "head_hidden_size")  # noqa: B009
        self.frames, self.hop = frames, hop

    def forward(self, features: Tensor) -> Tensor:
        if self.frames is None:
            return self.model(features)
        windows = at_least(features, self.frames).unfold(3, self.frames, self.hop).permute(0, 3, 1, 2, 4)
        return self.model(windows.flatten(0, 1)).reshape(features.shape[0], -1, self.size).mean(1)
