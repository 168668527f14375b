"""Choosing the windows of a very large section that become its references, so that training takes linear time."""

import random
from collections import defaultdict
from collections.abc import Sequence

from asd.data import Window

MOST_WINDOWS = 10_000
_RARE = 100  # windows; a condition keeps this many, or all that it has


def sample_of(windows: Sequence[Window], held_out: Sequence[Window]) -> list[Window]:
    """Draw `MOST_WINDOWS` windows at random, and more of each domain and combination of attributes that is rare.

    Args:
        windows: A section's normal windows.
        held_out: Those that no network was trained on. They count as conditions of their own, so some are always drawn.

    Returns:
        The drawn windows in their order, or all if there are no more.
    """
    if len(windows) <= MOST_WINDOWS:
        return list(windows)
    generator, conditions, held = random.Random(0), defaultdict(list), set(held_out)
    drawn = set(generator.sample(windows, MOST_WINDOWS))
    for window in windows:
        conditions[window in held, window.clip.domain, frozenset(window.clip.attributes.items())].append(window)
    fewest = min(_RARE, MOST_WINDOWS // len(conditions))
    for own in conditions.values():
        others = [window for window in own if window not in drawn]
        missing = min(fewest, len(own)) - (len(own) - len(others))
        drawn.update(generator.sample(others, max(missing, 0)))
    return [window for window in windows if window in drawn]
