"""Estimating the threshold above which a recording is anomalous from the scores of held-out normal windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from torch import Tensor

from asd.errors import AsdError

_FULL_SHARE = 0.98  # of a window: from here on a clip has the usual length
_GUMBEL_SCALE = math.sqrt(6) / math.pi  # per standard deviation; a soft maximum has such a tail
_TAIL_SHAPE = 0.25  # of a generalised Pareto tail: over hours, rare background events outgrow an exponential one


def check_rate(rate: float) -> None:
    """Refuse a false-alarm rate that is not strictly between 0 and 1.

    Args:
        rate: The rate.
    """
    if not 0 < rate < 1:
        raise AsdError(f"the false-alarm rate is a share between 0 and 1, such as 0.05, not {rate}")


def clips_needed(rate: float) -> int:
    """Count the held-out clips that a false-alarm rate needs.

    Args:
        rate: The false-alarm rate.

    Returns:
        The fewest clips whose highest score is exceeded by at most that share of new normal clips.
    """
    return math.ceil(1 / rate - 1e-9) - 1


def upper_bound(scores: Sequence[float] | np.ndarray, rate: float) -> float:
    """Find the score that a new normal clip exceeds with a probability of `rate`.

    A new score is above the kth of n with a probability of 1 - k / (n + 1), whatever their distribution, so with enough
    scores the bound lies between two of them. With too few, the highest score is extrapolated along an exponential
    tail, to no less than Student's prediction bound.

    Args:
        scores: Held-out normal scores, at least two.
        rate: The false-alarm rate.

    Returns:
        The bound.
    """
    ordered, count = np.sort(scores), len(scores)
    if count >= clips_needed(rate):
        return float(np.quantile(ordered, 1 - rate, method="weibull"))
    from scipy.special import stdtrit

    spread = float(ordered.std(ddof=1))
    student = ordered.mean() + stdtrit(count - 1, 1 - rate) * spread * math.sqrt(1 + 1 / count)
    beyond = _GUMBEL_SCALE * spread * math.log(1 / (rate * (count + 1)))
    return float(max(ordered[-1] + beyond, student))


def _tail_scale(scores: np.ndarray) -> float:
    """Estimate by how much a score must rise to be exceeded e times less often, if the tail is exponential."""
    top = np.sort(scores)[-max(len(scores) // 10, 3) :]
    return float(max(scores.std(ddof=1), (top[1:] - top[0]).mean()))


@dataclass(frozen=True)
class Threshold:
    """The threshold for a clip as long as the training clips, and for other lengths."""

    usual: float
    shares: list[float]
    """Ascending shares of the window's length, up to 1."""
    by_share: list[float]
    """The threshold at each. Short clips have noisier scores."""
    tail_scale: float
    """By how much the threshold rises for e times as many windows, at first."""
    tail_shape: float = _TAIL_SHAPE
    """The shape parameter of a generalised Pareto tail. 0 is exponential."""
    overlap: int = 1
    """How many of a long recording's windows count as one chance of a false alarm."""

    @classmethod
    def fit(cls, scores: np.ndarray, domains: np.ndarray, shares: np.ndarray, rate: float) -> "Threshold":
        """Estimate the thresholds from held-out normal scores.

        The rate holds within each domain, since the share of a rare domain among later clips is unknown.

        Args:
            scores: One score for each query. At least two are of whole windows.
            domains: 1 for each query of the target domain, else 0.
            shares: The share of the window's length that each query covers.
            rate: The false-alarm rate.

        Returns:
            A threshold for each share that has at least two scores. A shorter clip's is never lower.
        """

        def bound(rows: np.ndarray) -> float:
            parts = [scores[rows & (domains == domain)] for domain in np.unique(domains[rows])]
            overall = upper_bound(scores[rows], rate)
            # A domain with too few scores for a bound of its own is taken to scatter as the largest does.
            largest = max(parts, key=len)
            margin = upper_bound(largest, rate) - largest.mean() if len(largest) > 1 else 0.0
            own = [
                upper_bound(part, rate) if len(part) >= clips_needed(rate) else part.mean() + margin for part in parts
            ]
            return float(max(overall, *own))

        known = [share for share in np.unique(shares).tolist() if (shares == share).sum() > 1]
        bounds = np.maximum.accumulate([bound(shares == share) for share in reversed(known)])[::-1].tolist()
        whole = scores[shares == 1]
        return cls(bounds[-1], known, bounds, _tail_scale(whole) * (1 + 2 / math.sqrt(len(whole))), overlap=2)

    def at_least(self, floor: float) -> "Threshold":
        """Raise the threshold of every length.

        Args:
            floor: The least that it may be.

        Returns:
            The raised threshold.
        """
        return replace(self, usual=max(self.usual, floor), by_share=[max(value, floor) for value in self.by_share])

    def at(self, share: Tensor, chances: Tensor) -> Tensor:
        """Give the threshold for the highest score among several windows. Export traces this.

        Args:
            share: The windows' length as a share of the usual one. The threshold is interpolated between `shares`.
            chances: The number of independent windows, at least 1.

        Returns:
            The thresholds, in the broadcast shape of the two arguments.
        """
        knots = [min(known, _FULL_SHARE) for known in self.shares]
        rise = (chances**self.tail_shape - 1) / self.tail_shape if self.tail_shape else chances.log()
        threshold = self.by_share[0] + self.tail_scale * rise
        for (low, high), (below, above) in zip(pairwise(knots), pairwise(self.by_share), strict=True):
            threshold = threshold + (above - below) * ((share - low) / (high - low)).clamp(0, 1)
        return threshold
