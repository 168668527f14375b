"""Running batches side by side on a CPU's cores, which is quicker than sharing each small operation among them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 8  # each holds one batch's activations


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """Do what `map` does, with torch's threads divided among a few items at a time.

    Args:
        function: Computes on one item.
        items: They are taken in the caller's thread, and only a few ahead of the results.
        device: Where the function computes. Only a CPU's work is divided.

    Yields:
        The results, in the items' order.
    """
    threads, rest = torch.get_num_threads(), iter(items)
    workers = min(threads, _MOST_WORKERS) if device.type == "cpu" else 1
    first = list(islice(rest, workers))
    if len(first) < 2:
        yield from map(function, chain(first, rest))
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(len(first), "asd-batch", _use_threads, (threads // len(first),))
    try:
        for item in chain(first, rest):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the last number that any thread sets is the one that new threads start with


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call would otherwise replace the count by the process's
    torch.set_num_threads(count)
