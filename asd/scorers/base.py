"""The contract of a scorer."""

from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor, nn

from asd.parts import Part


@dataclass(frozen=True)
class References:
    """The normal clips of one machine and section, as a network's outputs."""

    outputs: dict[str, Tensor]
    """The outputs that the scorer `reads`, one row per window. Empty unless it `needs_clips`."""
    groups: Tensor
    """Rows whose groups differ by at most 1 come from the same take or block of time."""
    domains: Tensor
    """1 for the target domain, else 0."""
    own_classes: list[int]
    """The logits that stand for this machine and section."""
    windows: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))
    """The number of each row's window. Calibration uses it, and a scorer need not."""
    changes: dict[str, Tensor] = field(default_factory=dict)
    """By how much harmless changes, such as another microphone, moved the outputs: one row for each change."""

    def __getitem__(self, rows: Tensor) -> "References":
        outputs = {name: value[rows] for name, value in self.outputs.items()}
        windows = self.windows[rows] if len(self.windows) else self.windows
        return References(outputs, self.groups[rows], self.domains[rows], self.own_classes, windows, self.changes)


class Scorer(Part):
    """Is fitted on normal clips, and gives each clip a score that is higher the more anomalous the clip is.

    Keep what `fit` learns in buffers, which may change shape, so that it is saved with the detector.
    """

    reads: tuple[str, ...] = ("embedding",)
    """The network's outputs that the scorer uses."""
    needs_clips: ClassVar[bool] = True
    """Whether `fit` looks at the outputs of normal clips."""
    standardised: ClassVar[bool] = False
    """Whether the scores are already in standard deviations, so that fusion leaves them as they are."""

    logarithmic: bool = False
    """Whether the scores are logarithms, whose spread does not grow with their size."""
    is_probability: ClassVar[bool] = False
    """Whether the scores are probabilities. Those saturate, so a fusion standardises their log-odds instead."""

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(resize_buffers)

    def fit(self, normal: References) -> None:
        """Fit the scorer to normal clips. A later call must replace all that an earlier one stored.

        Args:
            normal: The references of one machine and section.
        """

    def forward(self, outputs: dict[str, Tensor]) -> Tensor:
        """Score a batch.

        Args:
            outputs: The network's outputs, including those that the scorer `reads`.

        Returns:
            Scores of shape (batch,), or (batch, bands) for one in each frequency band.
        """
        raise NotImplementedError

    def not_exportable(self) -> str | None:
        """Say whether `asd export` must refuse the scorer, because it computes outside torch.

        Returns:
            What the error calls it, or None if it exports.
        """
        return None

    def learned(self, *names: str) -> None:
        """Declare the buffers that `fit` fills.

        Args:
            *names: Their names. Each starts as an empty tensor.
        """
        for name in names:
            self.register_buffer(name, torch.empty(0))


def resize_buffers(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Give a module's own buffers the shapes of those about to be loaded. It is a pre-hook of `load_state_dict`.

    Args:
        module: The module whose buffers were filled by fitting.
        state: The tensors that are being loaded.
        prefix: The module's place among them.
        *_: The hook's other arguments.
    """
    for name, _buffer in list(module.named_buffers(recurse=False)):
        if prefix + name in state:
            setattr(module, name, torch.empty_like(state[prefix + name]))
