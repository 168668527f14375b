"""Progress bars for long work."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def track(items: Iterable[T], label: str) -> Iterable[T]:
    """Iterate, with a bar on standard error once the work takes a while."""
    seconds = 1 if sys.stderr.isatty() else 10
    return tqdm(items, desc=label, delay=seconds, mininterval=seconds / 2, leave=False)
