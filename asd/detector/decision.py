"""From a recording's window scores to its score, threshold and status. Every interface, ONNX too, runs this."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asd.detector.base_section import DEAD_DB, LASTING, LEVEL, PASSING, STOPPED_DB
from asd.detector.scale import Scale
from asd.detector.threshold import Threshold
from asd.detector.verdict import STATUSES

SILENT_SCORE = 1e30
"""The score of a window with a dropout. It is finite, so that every file format and metric takes it."""
_RECURS, _WITHIN = 3, 6  # separate windows


class Decided(NamedTuple):
    """One value for each recording."""

    score: Tensor
    threshold: Tensor
    status: Tensor
    """An index into `STATUSES`."""


@dataclass(frozen=True)
class Decision:
    """The rules of one section.

    Args:
        window: The usual length of a window.
        scale: Compresses the thresholds as the scores were compressed.
        threshold: For the lasting scores.
        passing: For the passing scores, or None if the networks give no subsets.
        quietest: The level of the quietest normal window, or None for features.
    """

    window: float
    scale: Scale
    threshold: Threshold
    passing: Threshold | None = None
    quietest: float | None = None

    def __call__(self, windows: Tensor, seconds: Tensor) -> Decided:
        """Decide on recordings of one length. Export traces this.

        Args:
            windows: The scores of their half-overlapping windows, of shape (recordings, windows, 3).
            seconds: The length of each window.

        Returns:
            The scores, thresholds and statuses. A recording is flagged if its score is above its threshold.
        """
        lasting, lines = windows[..., LASTING], self.lines(windows.shape[1], seconds)
        passing = self.on_lasting_scale(windows[..., PASSING], seconds)
        events = passing > lines[-1]  # a window's own threshold, however long the recording is
        if self.passing:
            separate = events & (torch.arange(windows.shape[1]) % 2 == 0)
            recurs = _counts(separate, 2 * _WITHIN - 1, 0).amax(1, keepdim=True) > _RECURS - 0.5
            lasting = torch.where(recurs & events, torch.maximum(lasting, passing), lasting)
        threshold = _highest_passed(lasting, lines)
        flagged = lasting.amax(1) > threshold
        score = torch.maximum(lasting.amax(1), torch.minimum(passing.amax(1), threshold))

        status = torch.where(flagged, _code("anomalous"), torch.where(events.any(1), _code("interference"), 0))
        if self.quietest is not None:
            drop = self.quietest - windows[..., LEVEL]
            stopping = _counts(drop > STOPPED_DB, 2, 2) > 0.5
            running = torch.where(stopping, -SILENT_SCORE, lasting)  # the run-down and the start are no fault
            faulty = running.amax(1) > _highest_passed(running, lines)
            status = torch.where(stopping.any(1) & ~faulty, _code("stopped"), status)
            dead = (drop > DEAD_DB) | (windows[..., LASTING] > SILENT_SCORE / 2)
            status = torch.where(dead.any(1), _code("dead microphone"), status)
        return Decided(score, threshold, status)

    def lines(self, count: int, seconds: Tensor) -> Tensor:
        """Give the threshold for each of a recording's windows, from the highest-scoring one to the lowest.

        More windows give more chances of a false alarm, so the first threshold rises with their number. The kth
        highest score has a lower threshold (Simes 1986), which detects a fault that lasts.

        Args:
            count: The number of windows.
            seconds: The length of each window.

        Returns:
            The thresholds, of shape (count,), compressed as scores are.
        """
        ranks = torch.arange(1, count + 1, dtype=seconds.dtype)
        separate = (ranks[-1] + self.threshold.overlap - 1) / self.threshold.overlap
        chances = (separate / (ranks - 1).clamp(min=1)).clamp(min=1)  # one event shows in two overlapping windows
        return self.scale.compress(self.threshold.at(seconds / self.window, chances))

    def on_lasting_scale(self, passing: Tensor, seconds: Tensor) -> Tensor:
        """Shift passing scores so that their threshold falls on that of the lasting scores.

        Args:
            passing: Any passing scores.
            seconds: The length of their windows.

        Returns:
            The shifted scores, or very low ones if the networks give no subsets.
        """
        if self.passing is None:
            return torch.full_like(passing, -SILENT_SCORE)
        share, once = seconds / self.window, torch.ones_like(seconds)
        return passing + self.threshold.at(share, once) - self.passing.at(share, once)


def _counts(marked: Tensor, before: int, after: int) -> Tensor:
    """For each window, count the marked ones among itself and those before and after it."""
    sums = functional.pad(marked.to(torch.float32), (before + 1, after)).cumsum(1)
    return sums[:, before + after + 1 :] - sums[:, : -(before + after + 1)]


def _highest_passed(scores: Tensor, lines: Tensor) -> Tensor:
    """Give the highest threshold that the score of its rank exceeds, or else the threshold of the highest score."""
    passed = scores.sort(1, descending=True).values > lines
    return torch.where(passed.any(1), torch.where(passed, lines, lines[-1]).amax(1), lines[0])


def _code(status: str) -> int:
    return STATUSES.index(status)
