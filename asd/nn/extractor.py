"""What a scorer listens to."""

from torch import Tensor

from asd.parts import Part

Outputs = dict[str, Tensor]
"""Named tensors whose first dimension is the batch."""


class Extractor(Part):
    """Turns waveforms (batch by samples) into named outputs. A clip's outputs never depend on its batch."""

    sample_rate: int

    def forward(self, waveform: Tensor) -> Outputs:
        raise NotImplementedError
