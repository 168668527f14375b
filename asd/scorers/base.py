"""The contract of a scorer."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from asd.parts import Part


@dataclass(frozen=True)
class Normal:
    """The normal clips of one machine and section, as a network heard them."""

    outputs: dict[str, Tensor]
    """The outputs that the scorer `reads`, one row per window. Empty unless it `needs_clips`."""
    groups: Tensor
    """Rows whose groups differ by at most 1 come from the same stretch of sound."""
    domains: Tensor
    """1 for the target domain, else 0."""
    own_classes: list[int]
    """The logits that stand for this machine and section."""

    def __getitem__(self, rows: Tensor) -> "Normal":
        outputs = {name: value[rows] for name, value in self.outputs.items()}
        return Normal(outputs, self.groups[rows], self.domains[rows], self.own_classes)


def related(groups: Tensor, others: Tensor) -> Tensor:
    """Which of `others` (columns) may not vouch for each of `groups` (rows)."""
    return (groups[:, None] - others).abs() <= 1


class Scorer(Part):
    """Fitted on normal clips; gives each clip a score that is higher the more anomalous it sounds.

    Keep what `fit` learns in buffers, which may change shape, so that it is saved with the detector.
    """

    reads: tuple[str, ...] = ("embedding",)
    """The network's outputs that the scorer uses."""
    needs_clips: ClassVar[bool] = True
    """Whether `fit` looks at the outputs of normal clips."""
    standardised: ClassVar[bool] = False
    """Whether the scores are already in standard deviations, so that fusion leaves them as they are."""

    def fit(self, normal: Normal) -> None:
        """Learn from normal clips. It may be called again, and must then forget the earlier ones."""

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """One score per clip, or a row of one per frequency band."""
        raise NotImplementedError

    def learned(self, *names: str) -> None:
        """Declare the buffers that `fit` fills."""
        for name in names:
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in self._buffers:
            if prefix + name in state_dict:
                self._buffers[name] = torch.empty_like(state_dict[prefix + name])
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
