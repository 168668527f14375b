"""The default recipe's fixed views of precomputed features."""

import torch
from torch import Tensor

from asd.audio import FRAME_RATE
from asd.nn.extractor import Extractor, Outputs
from asd.nn.frontends import FEW_FRAMES


class ArrayViews(Extractor):
    """Gives an `embedding` of shape (batch, parts, bins) that needs no training.

    The parts of a small array are its columns. Those of a longer one are each bin's mean and deviation over time.
    """

    sample_rate = FRAME_RATE

    def __init__(self) -> None:
        super().__init__()

    def forward(self, waveform: Tensor) -> Outputs:
        """Extract the embeddings of a batch of arrays.

        Args:
            waveform: Features of shape (batch, bins, frames).

        Returns:
            The `embedding`.
        """
        if waveform.shape[2] <= FEW_FRAMES:
            return {"embedding": waveform.mT.contiguous()}
        return {"embedding": torch.stack([waveform.mean(2), waveform.std(2)], 1)}
