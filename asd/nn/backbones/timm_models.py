"""Any image model from timm."""

from torch import Tensor

from asd.errors import AsdError
from asd.nn.backbones.base import Backbone
from asd.nn.spectra import at_least
from asd.parts import with_arguments


class Timm(Backbone):
    """A timm model that takes any image size, such as resnet18, resnet34 or mobilenetv2_050.

    Args:
        channels: Channels of the features.
        bins: Bins of the features. The network takes any number.
        name: The model's name in timm.
        pretrained: Start from timm's published weights, which are downloaded.
        frames: Cut the clip into windows of this many frames, and average their embeddings. The network then also
            gives `window_log_odds`, each class's mean log-odds over the windows.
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

    def for_frames(self, frames: int) -> Backbone:
        """Shorten the windows to the arrays' length. See `Backbone.for_frames`."""
        return with_arguments(self, frames=frames) if frames < (self.frames or 0) else self

    def forward(self, features: Tensor) -> Tensor:
        """Embed a batch of features. See `Backbone.forward`."""
        return self.model(features) if self.frames is None else self.window_embeddings(features).mean(1)

    def window_embeddings(self, features: Tensor) -> Tensor:
        """Embed each window of `frames` frames.

        Args:
            features: Of shape (batch, channels, bins, frames).

        Returns:
            Embeddings of shape (batch, windows, size).
        """
        assert self.frames is not None
        windows = at_least(features, self.frames).unfold(3, self.frames, self.hop).permute(0, 3, 1, 2, 4)
        return self.model(windows.flatten(0, 1)).reshape(features.shape[0], -1, self.size)
