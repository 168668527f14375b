"""The contract of a network whose outputs a scorer reads."""

from typing import ClassVar

from torch import Tensor

from asd.parts import Part

Outputs = dict[str, Tensor]
"""Named tensors whose first dimension is the batch."""


class Extractor(Part):
    """Turns waveforms (batch by samples) into named outputs. A clip's outputs never depend on its batch."""

    sample_rate: int
    omitted: ClassVar[tuple[tuple[float, float], ...]] = ()
    """Stretches of a window, as shares of its length. If there are any, each output has a second dimension of subsets:
    first the whole window, and then the window without each stretch."""

    def forward(self, waveform: Tensor) -> Outputs:
        raise NotImplementedError
