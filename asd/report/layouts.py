"""Which frequencies each value of a fixed view stands for, on one fine axis of cells that all views share."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from asd.audio import usable_band
from asd.nn import Extractor, RobustViews, Views
from asd.nn.spectra import Analyser

CELLS = 256
_KNEE, _LOWEST = 200.0, 10.0  # Hz
_ENVELOPE_RATE = 250  # frames a second

Aspect = Literal["spectrum", "peaks", "strikes", "fluctuation", "modulation", "timing"]
"""What a view measures, in the terms of the sentence."""


@dataclass(frozen=True)
class Layout:
    """How one view's values lie over the cells."""

    aspect: Aspect
    cover: Tensor
    """How strongly each value responds to each cell, of shape (values, cells). Each row adds up to 1."""
    is_level: bool = False
    """Whether the values are dB against the whole window's level, and so fall when another band gets louder."""
    is_centred: bool = False
    """Whether the values are dB against their own mean, with the same effect."""
    rates: np.ndarray | None = None
    """For a modulation spectrum, the rate in Hz of each of a band's values."""

    @cached_property
    def to_cells(self) -> Tensor:
        """The same as `cover`, but each column adds up to 1."""
        return self.cover / self.cover.sum(0).clamp(min=1e-9)


def cell_edges(rate: int) -> np.ndarray:
    """Lay out the cells: about 3 Hz wide at the bottom, and 1.5% at the top.

    Args:
        rate: The sample rate.

    Returns:
        The `CELLS + 1` edges in Hz.
    """
    return _KNEE * np.expm1(np.linspace(np.log1p(_LOWEST / _KNEE), np.log1p(usable_band(rate) / _KNEE), CELLS + 1))


def centres(edges: np.ndarray) -> np.ndarray:
    """Find the middle of each cell.

    Args:
        edges: The cells' edges.

    Returns:
        One value fewer.
    """
    return (edges[:-1] + edges[1:]) / 2


def layouts_of(network: Extractor) -> dict[str, Layout]:
    """Read the layouts from a network's own filter banks.

    Args:
        network: Any network.

    Returns:
        The layout of each output but the level. It is empty for a network whose outputs have no frequencies.
    """
    return _layouts(network) if isinstance(network, RobustViews | Views) else {}


@lru_cache(maxsize=4)
def _layouts(network: RobustViews | Views) -> dict[str, Layout]:
    fine, medium, long = (_cover(own, network.sample_rate) for own in (network.fine, network.medium, network.long))
    strikes, bank = fine[:32], network.modulation_bank.cpu().numpy()
    rates = np.linspace(0, _ENVELOPE_RATE / 2, len(bank)) @ bank

    def bands(count: int, size: int) -> Tensor:
        return strikes.unflatten(0, (count, -1)).mean(1).repeat_interleave(size, 0)

    shared = {
        "spectrum": Layout("spectrum", long, True),
        "strikes": Layout("strikes", strikes, True),
        "modulation": Layout("modulation", bands(8, len(rates)), rates=rates),
        "gaps": Layout("timing", bands(4, 22)),
    }
    if isinstance(network, RobustViews):
        return shared | {
            "fluctuation": Layout("fluctuation", medium[:64]),
            "peaks": Layout("peaks", medium[64:], True),
            "strike_shape": Layout("strikes", strikes, is_centred=True),
        }
    return shared | {
        "peaks": Layout("peaks", medium, True),
        "variation": Layout("fluctuation", medium),
        "low_strikes": Layout("strikes", fine[32:], True),
        "contrast": Layout("strikes", fine[32:]),
        "ranks": Layout("peaks", bands(8, 6)),
        "oddity": Layout("timing", bands(1, 4)),
    }


def _cover(analyser: Analyser, rate: int) -> Tensor:
    """Integrate each filter's response over each cell."""
    bank = analyser.bank.cpu().double().numpy()
    places = cell_edges(rate) * len(analyser.window) / rate + 0.5
    sums = np.pad(bank.cumsum(0), ((1, 0), (0, 0)))
    cover = np.diff([np.interp(places, np.arange(len(sums)), own) for own in sums.T])
    return torch.tensor(cover / cover.sum(1, keepdims=True), dtype=torch.float32)
