"""Progress bars for long work."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def track(items: Iterable[T], label: str) -> Iterable[T]:
    """Show a progress bar on standard error once a loop has run for 1 s, or for 10 s if that is not a terminal.

    Args:
        items: What the loop runs over.
        label: The text before the bar.

    Returns:
        The same items.
    """
    seconds = 1 if sys.stderr.isatty() else 10
    return tqdm(items, desc=label, delay=seconds, mininterval=seconds / 2, leave=False)
