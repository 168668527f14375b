"""Unbroken runs in a row of yes and no."""

import numpy as np


def runs(marked: np.ndarray) -> list[slice]:
    """Find the runs of true values.

    Args:
        marked: Booleans of one dimension.

    Returns:
        Each run, in order.
    """
    steps = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return [slice(first, stop) for first, stop in zip(steps[::2], steps[1::2], strict=True)]
