"""Whether a machine's scores have risen or fallen, and since when."""

from datetime import datetime
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from asd.report.timeline import Timeline

_DAY = 86400.0
_FEWEST_POINTS, _MOST_POINTS = 12, 48
_ERRORS, _CHANCE = 6.0, 1e-5  # both are strict, because the start and the end of the change are searched for
_NOTABLE = 0.3  # of the healthy scores' distance from the threshold


class Trend(NamedTuple):
    """What the scores have done."""

    words: str
    """Such as `rising since 3 March`."""
    is_worse: bool = False
    line: tuple[np.ndarray, np.ndarray] | None = None
    """The times and values of the fitted change."""


def trend_of(timeline: Timeline) -> Trend:
    """Look for a change that is both clear against the scatter and large against the distance to the threshold.

    The latest half and quarter of a long timeline are searched as well, so that a rise after a repair is found.

    Args:
        timeline: A machine's verdicts. Only those of the running machine without interference count.

    Returns:
        The trend.
    """
    times, values = timeline.times[timeline.running], timeline.excess[timeline.running]
    if not len(times) or len((points := medians(times, values))[0]) < _FEWEST_POINTS:
        return Trend("too few scores to tell")
    spans = [span for share in (0.5, 0.25) if (span := share * np.ptp(times)) >= _FEWEST_POINTS * _DAY]
    stretches = [points, *(medians(times[late], values[late]) for late in (times >= times[-1] - s for s in spans))]
    changes = [found for own in stretches if len(own[0]) >= _FEWEST_POINTS and (found := _change(timeline, *own))]
    if changes:
        return max(changes, key=lambda change: change.is_worse)
    usual = np.median(points[1])
    return Trend("no clear trend" if np.mean(np.abs(points[1] - usual) > abs(usual)) > 0.15 else "steady")


def medians(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum up scores in at most 48 equal spans. From twelve days on these are whole days, so a daily cycle is no trend.

    Args:
        times: Seconds since 1970, in order.
        values: A score for each.

    Returns:
        The median time and score of each span that has any.
    """
    span = float(np.ptp(times))
    width, origin = max(span, 1.0) / (_MOST_POINTS - 0.5), times[0]
    if span >= (_FEWEST_POINTS - 1) * _DAY:
        width = _DAY * np.ceil(width / _DAY)
        origin = datetime.fromtimestamp(times[0]).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    cuts = np.flatnonzero(np.diff((times - origin) // width)) + 1
    parts = list(zip(np.split(times, cuts), np.split(values, cuts), strict=True))
    usual = np.median([len(own) for own, _ in parts])
    full = [part for place, part in enumerate(parts) if 0 < place < len(parts) - 1 or len(part[0]) >= 0.5 * usual]
    middles, levels = np.array([[np.median(own) for own in part] for part in full]).T
    return middles, levels


def _change(timeline: Timeline, times: np.ndarray, values: np.ndarray) -> Trend | None:
    """Fit a level, a straight ramp and a second level. At least two points must lie beyond the ramp's start."""
    pairs = np.array([pair for pair in combinations(range(len(times)), 2) if pair[0] < len(times) - 2])
    starts, ends = times[pairs].T[..., None]
    ramps = ((times - starts) / (ends - starts)).clip(0, 1)
    centred = ramps - ramps.mean(1, keepdims=True)
    rises = centred @ values / np.square(centred).sum(1)
    residuals = values - values.mean() - rises[:, None] * centred
    best = int(np.square(residuals).sum(1).argmin())
    (first, last), rise, left = pairs[best], rises[best], residuals[best]
    before = values.mean() - rise * ramps[best].mean()

    # Scores that wander are alike from one point to the next, and then count as fewer. The fit hides some of that.
    alike = np.clip(left[1:] @ left[:-1] / (left @ left + 1e-30) + 6 / len(times), 0, 0.9)
    error = np.sqrt(left @ left / (len(times) - 4) / np.square(centred[best]).sum() * (1 + alike) / (1 - alike))
    notable = _NOTABLE * abs(min(before, before + rise))
    is_held = np.sign(rise) * (values[-2:] - before) > abs(rise) / 3
    if abs(rise) <= max(max(_ERRORS, -stdtrit(len(times) - 4, _CHANCE)) * error, notable) or not is_held.all():
        return None
    goes_on = last >= 0.8 * (len(times) - 1) and last > first + 1
    word = (("lower", "falling"), ("higher", "rising"))[int(rise > 0)][int(goes_on)]
    since = timeline.when(times[first + 1])
    return Trend(f"{word} since {since}", bool(rise > 0), (times, before + rise * ramps[best]))
