"""Trying an HTTP request again when the server is busy or the connection drops."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception

log = logging.getLogger(__name__)

T = TypeVar("T")

_ATTEMPTS = 7  # in a row that bring no progress
_LONGEST_WAIT = 3600  # seconds
_PASSING = (408, 429, 500, 502, 503, 504)


def retried(request: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """Call a request until it succeeds. The waits double from a second, or follow the server's `Retry-After`.

    Args:
        request: Raises httpx's errors. The last one is raised again after seven failures in a row.
        progress: Gives the bytes that have arrived. A failure that added to them starts the count again.

    Returns:
        What the request returned.
    """
    most, failures = progress(), 0

    def wait(state: RetryCallState) -> float:
        nonlocal most, failures
        failures, most = 1 if progress() > most else failures + 1, max(most, progress())
        return min(max(2 ** (failures - 1), _retry_after(_error(state))), _LONGEST_WAIT)

    def tell(state: RetryCallState) -> None:
        log.warning("%s; trying again in %.0f s.", cause_of(_error(state)), state.upcoming_sleep)

    retry = retry_if_exception(_may_pass)
    return Retrying(time.sleep, lambda _: failures >= _ATTEMPTS, wait, retry, before_sleep=tell, reraise=True)(request)


def cause_of(error: BaseException | None) -> str:
    """Describe a failed request.

    Args:
        error: What httpx raised.

    Returns:
        One line.
    """
    return str(error).partition("\n")[0] or type(error).__name__


def _error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in _PASSING
    return isinstance(error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError)


def _retry_after(error: BaseException | None) -> float:
    """The header holds a number of seconds or a date."""
    text = error.response.headers.get("Retry-After", "") if isinstance(error, httpx.HTTPStatusError) else ""
    with suppress(ValueError):
        return int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    return 0
