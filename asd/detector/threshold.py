"""From the scores of held-out normal windows to the line above which a recording is anomalous."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from torch import Tensor

from asd.errors import AsdError

_FULL_SHARE = 0.98  # of a window: from here on a clip has the usual length
_FEWEST_IN_DOMAIN = 5
_GUMBEL_SCALE = math.sqrt(6) / math.pi  # per standard deviation; a soft maximum has such a tail
_TAIL_SHAPE = 0.25  # of a generalised Pareto tail: over hours, rare background events outgrow an exponential one


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise AsdError(f"the false-alarm rate is a share between 0 and 1, such as 0.05, not {rate}")


def clips_needed(rate: float) -> int:
    """With fewer held-out clips than this, even the highest of their scores is passed too often."""
    return math.ceil(1 / rate - 1e-9) - 1


def upper_bound(scores: Sequence[float] | np.ndarray, rate: float) -> float:
    """A score that a new normal clip passes with a probability of at most `rate`.

    With enough scores it is an order statistic, which holds for any distribution. With too few, the highest
    score is carried on along an exponential tail, to no less than Student's prediction bound.
    """
    ordered, count = np.sort(scores), len(scores)
    if count >= clips_needed(rate):
        return float(ordered[math.ceil((count + 1) * (1 - rate) - 1e-9) - 1])
    from scipy.special import stdtrit

    spread = float(ordered.std(ddof=1))
    student = ordered.mean() + stdtrit(count - 1, 1 - rate) * spread * math.sqrt(1 + 1 / count)
    beyond = _GUMBEL_SCALE * spread * math.log(1 / (rate * (count + 1)))
    return float(max(ordered[-1] + beyond, student))


def cap(scores: np.ndarray, chosen: np.ndarray, shares: np.ndarray, reach: float) -> np.ndarray:
    """Limit the chosen scores to `reach` times as far above the median as the highest other score of their length."""
    capped = scores.copy()
    for share in np.unique(shares[chosen]):
        others, rows = scores[~chosen & (shares == share)], chosen & (shares == share)
        capped[rows] = np.minimum(scores[rows], np.median(others) + reach * (others.max() - np.median(others)))
    return capped


def _tail_scale(scores: np.ndarray) -> float:
    """By how much the score must rise to be passed e times less often, if the tail is exponential."""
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

    @classmethod
    def fit(cls, scores: np.ndarray, domains: np.ndarray, shares: np.ndarray, rate: float) -> "Threshold":
        """The rate holds within each domain, since the share of a rare one among later clips is unknown."""

        def bound(rows: np.ndarray) -> float:
            overall = upper_bound(scores[rows], rate)
            parts = [scores[rows & (domains == domain)] for domain in np.unique(domains[rows])]
            rarest = min(map(len, parts))
            if len(parts) > 1 and rarest < clips_needed(rate):  # its tail is unmeasured, so err towards fewer alarms
                overall += _tail_scale(scores[rows]) * math.log(1 / (rate * (rarest + 1)))
            return max([overall, *(upper_bound(part, rate) for part in parts if len(part) >= _FEWEST_IN_DOMAIN)])

        known = sorted(np.unique(shares).tolist())
        bounds = np.maximum.accumulate([bound(shares == share) for share in reversed(known)])[::-1].tolist()
        whole = scores[shares == 1]
        return cls(bounds[-1], known, bounds, _tail_scale(whole) * (1 + 2 / math.sqrt(len(whole))))

    def at(self, share: Tensor, chances: Tensor) -> Tensor:
        """For the worst of `chances` windows of this share of the usual length. Export traces this."""
        knots = [min(known, _FULL_SHARE) for known in self.shares]
        threshold = self.by_share[0] + self.tail_scale * (chances**_TAIL_SHAPE - 1) / _TAIL_SHAPE
        for (low, high), (below, above) in zip(pairwise(knots), pairwise(self.by_share), strict=True):
            threshold = threshold + (above - below) * ((share - low) / (high - low)).clamp(0, 1)
        return threshold
