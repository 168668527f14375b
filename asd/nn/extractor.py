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
    """The start and end of some stretches of a window, as shares of its length.

    If there are any, each output has a second dimension of subsets. The first subset is the whole window, and each
    other one is the window without one stretch.
    """

    def forward(self, waveform: Tensor) -> Outputs:
        """Extract the outputs of a batch.

        Args:
            waveform: Of shape (batch, samples), at `sample_rate`. Precomputed features are (batch, bins, frames).

        Returns:
            The outputs by name. The first dimension of each is the batch.
        """
        raise NotImplementedError
