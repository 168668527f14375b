"""SSAST's pre-training (Gong et al. 2022): tell masked patches apart, and reconstruct them."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asd.errors import AsdError, UnsuitableDataError
from asd.files import check_output
from asd.nn import Encoder
from asd.nn.encoder_families import AST
from asd.training.batch import Batch, DataSummary, Requirements
from asd.training.tasks.base import Losses, Task

_PATCH, _BINS = 16, 128
_WRITTEN_BY = "asd_wrote_this"  # a key near the top of config.json, whose keys are sorted
_MOST_FRAMES = 1024
_HOP = 160  # samples per filterbank frame


class MaskedPatches(Task):
    """Pre-trains a transformer on any audio, and writes it as a folder that `encoder` settings accept.

    The defaults are those of SSAST's small model.

    Args:
        width: Width of the transformer.
        layers: Its depth.
        heads: Attention heads per layer.
        frames: Frames of 10 ms that the model takes at once. By default the clips' length, up to 1024.
        masked: The share of patches that are masked, in clusters of 3 by 3 to 5 by 5.
        reconstruction_weight: Weight of the squared error beside the InfoNCE loss.
        out: Where to write the model. By default `encoder` in the run's folder.
        **kwargs: The optimiser's settings; see `Task`.
    """

    def __init__(
        self,
        width: int = 384,
        layers: int = 12,
        heads: int = 6,
        frames: int | None = None,
        masked: float = 400 / 512,
        reconstruction_weight: float = 10.0,
        out: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.layers, self.heads, self.frames = width, layers, heads, frames
        self.masked, self.reconstruction_weight, self.out = masked, reconstruction_weight, out

    def requirements(self) -> Requirements:
        """Ask for audio at the encoder's rate. See `Task.requirements`."""
        return Requirements(Encoder.sample_rate)

    def build(self, data: DataSummary) -> None:
        """Create the transformer and its two heads. See `Task.build`."""
        if data.shape:
            raise UnsuitableDataError("SSAST is pre-trained on audio, and these clips are features")
        longest = data.seconds * Encoder.sample_rate / _HOP if data.seconds else _MOST_FRAMES
        frames = self.frames or min(-(-int(longest) // _PATCH) * _PATCH, _MOST_FRAMES)
        if frames % _PATCH:
            raise AsdError(f"frames must be a multiple of {_PATCH}, not {frames}")
        shape = {"hidden_size": self.width, "intermediate_size": 4 * self.width, "num_hidden_layers": self.layers}
        patches = {"patch_size": _PATCH, "frequency_stride": _PATCH, "time_stride": _PATCH, "num_mel_bins": _BINS}
        config = {"model_type": AST.name, "num_attention_heads": self.heads, "max_length": frames, **shape, **patches}
        self.encoder = Encoder(config=config).requires_grad_(True).train()
        nn.init.trunc_normal_(self.encoder.model.embeddings.position_embeddings, std=0.02)
        self.mask = nn.Parameter(torch.randn(_PATCH**2) * 0.02)
        self.match, self.rebuild = (
            nn.Sequential(nn.Linear(self.width, self.width), nn.ReLU(), nn.Linear(self.width, _PATCH**2))
            for _ in range(2)
        )
        self.is_built = True

    def configure_model(self) -> None:
        """Build the transformer from the data even if a checkpoint is given, since that holds only its weights."""
        super().configure_model()
        if not self.is_built:
            self.connect(self.trainer.datamodule)  # type: ignore[attr-defined]

    def losses(self, batch: Batch) -> Losses:
        """Mask patches, and score how well they are told apart and rebuilt. See `Task.losses`."""
        with torch.autocast(self.device.type, enabled=False):
            features = self.encoder.filterbank(batch["waveform"])
        frames, bands = self.encoder.frames, self.encoder.bands
        if features.shape[1] > frames:
            start = torch.randint(features.shape[1] - frames + 1, (), device=self.device)
            features = features[:, start + torch.arange(frames, device=self.device)]
        real_steps = max(features.shape[1] // _PATCH, 1)
        features = functional.pad(
            features, (0, 0, 0, frames - features.shape[1]), value=self.encoder.filterbank.padding
        )

        patches = features.unflatten(1, (-1, _PATCH)).unflatten(3, (-1, _PATCH)).permute(0, 3, 1, 2, 4).flatten(3)
        chosen = clustered_patches(len(patches), bands, real_steps, self.masked, self.device)
        chosen = chosen // real_steps * patches.shape[2] + chosen % real_steps  # numbered among the padded steps too
        hidden = torch.zeros_like(patches[..., 0], dtype=torch.bool).flatten(1).scatter(1, chosen, True)
        shown = torch.where(hidden.view(*patches.shape[:3], 1), self.mask, patches)
        tokens = self.encoder.tokens(
            shown.unflatten(3, (_PATCH, _PATCH)).permute(0, 2, 3, 1, 4).reshape(features.shape)
        )

        tokens, truth = (values.flatten(1, 2).take_along_dim(chosen[..., None], 1) for values in (tokens, patches))
        terms = masked_losses(self.match(tokens).float(), self.rebuild(tokens).float(), truth)
        total = terms["info_nce"] + self.reconstruction_weight * terms["squared_error"]
        return Losses(total, {name: value.detach() for name, value in terms.items()})

    def on_fit_start(self) -> None:
        """Refuse an `out` that holds another model. See `LightningModule.on_fit_start`."""
        if self.out:
            config = Path(self.out, "config.json")
            check_output(config, _WRITTEN_BY.encode())
            if not config.exists() and any(config.parent.glob("*.safetensors")):
                raise AsdError(f"{self.out}: it holds other weights, so it is left alone; choose another folder")

    def on_fit_end(self) -> None:
        """Write the encoder's folder. See `LightningModule.on_fit_end`."""
        folder = Path(self.out or Path(self.trainer.log_dir or ".") / "encoder")
        if self.trainer.is_global_zero:
            setattr(self.encoder.model.config, _WRITTEN_BY, "yes")
            self.encoder.model.save_pretrained(folder)
            self.print(f"The encoder is in {folder}")


def masked_losses(matches: Tensor, rebuilt: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Compute SSAST's two losses. A patch's negatives are the other masked patches of its clip.

    Args:
        matches: The discriminative head's outputs, of shape (batch, masked patches, values).
        rebuilt: The reconstructed patches, of the same shape.
        truth: The original patches, of the same shape.

    Returns:
        The scalars `info_nce` and `squared_error`.
    """
    with torch.autocast(truth.device.type, enabled=False):
        info_nce = -(matches @ truth.mT).log_softmax(2).diagonal(dim1=1, dim2=2).mean()
    return {"info_nce": info_nce, "squared_error": functional.mse_loss(rebuilt, truth)}


def clustered_patches(clips: int, rows: int, columns: int, share: float, device: torch.device | None = None) -> Tensor:
    """Choose patches of a grid in squares around random centres. A clip's squares have one random side from 3 to 5.

    Args:
        clips: The number of grids.
        rows: Patches along frequency.
        columns: Patches along time.
        share: The share of the patches to choose. At least two are chosen.
        device: Where they are drawn.

    Returns:
        The chosen patches, numbered row by row, of shape (clips, chosen).
    """
    arrival = torch.rand(clips, 1, rows + 4, columns + 4, device=device)
    by_side = [functional.max_pool2d(arrival, side, 1)[..., :rows, :columns].flatten(2) for side in (3, 4, 5)]
    first_covered = torch.cat(by_side, 1).take_along_dim(torch.randint(3, (clips, 1, 1), device=device), 1)[:, 0]
    return first_covered.topk(max(round(share * rows * columns), 2)).indices
