"""Emptying the outbox in the background, so that scoring never waits for a receiver."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from asd.deploy.journal import Journal, States
from asd.deploy.messages import Message
from asd.deploy.trouble import Trouble

if TYPE_CHECKING:
    from asd.deploy.addresses import Endpoint

log = logging.getLogger(__name__)

_POLL, _LONGEST_WAIT = 0.2, 10  # seconds


class DeliveryError(Exception):
    """A message did not arrive, and is tried again. The text holds no credentials."""


class RejectedError(DeliveryError):
    """The receiver will never take this message, so it must not hold up the later ones."""


class Destination(Protocol):
    """A receiver of messages. All of its methods are called from one thread, and may block."""

    kind: str
    """The name under which its messages wait in the outbox."""
    endpoint: "Endpoint"

    def attend(self, states: States) -> None:
        """Keep the connection alive, and pass on the present state of the alarms."""

    def send(self, message: Message, content: bytes) -> None:
        """Return once the receiver has confirmed the content."""

    def close(self) -> None:
        """End the connection."""


class Courier(threading.Thread):
    """Sends one destination's messages in order, and takes each out of the outbox once it is confirmed.

    Args:
        journal: It holds the outbox.
        destination: Where they go.
    """

    def __init__(self, journal: Journal, destination: Destination) -> None:
        super().__init__(name=f"asd-{destination.kind}", daemon=True)  # a hung connection must not delay the exit
        self.journal, self.destination = journal, destination
        self.trouble = Trouble(destination.endpoint, "Messages wait, and are sent again.")
        self.closing, self.abandoned = threading.Event(), threading.Event()

    def run(self) -> None:
        """Deliver until the outbox is empty after `closing`, or until `abandoned`."""
        wait = _POLL
        while not self.abandoned.is_set():
            closing = self.closing.is_set()
            try:
                self._deliver()
            except Exception as error:  # a library's own message might quote the address, with its password
                self.trouble.report(error if isinstance(error, DeliveryError | OSError) else type(error).__name__)
                wait = min(2 * wait, _LONGEST_WAIT)
            else:
                self.trouble.clear()
                wait = _POLL
            if not closing:
                self.closing.wait(wait)
            elif not self.journal.waiting(self.destination.kind):
                break
            else:
                self.abandoned.wait(min(wait, 1))
        self.destination.close()

    def _deliver(self) -> None:
        self.destination.attend(self.journal.states())
        while (waiting := self.journal.waiting(self.destination.kind)) and not self.abandoned.is_set():
            message = next((message for message in waiting if not message.audio), waiting[0])  # audio is slow
            try:
                self.destination.send(message, _content(message))
            except RejectedError as error:
                what = "the audio of" if message.audio else "the message"
                log.warning("%s: %s %s is given up: %s.", self.destination.endpoint, what, message.id, error)
                self.journal.remove(message, delivered=False)
            else:
                self.journal.remove(message)


@contextmanager
def delivering(journal: Journal, destinations: Sequence[Destination], drain: float) -> Iterator[list[Courier]]:
    """Deliver the outbox during a block, and for a limited time after it.

    Args:
        journal: It holds the outbox.
        destinations: Each gets its own thread, so that one that is down does not hold up another.
        drain: The most seconds to wait at the end for messages that have not arrived.

    Yields:
        The threads.
    """
    couriers = [Courier(journal, destination) for destination in destinations]
    for courier in couriers:
        courier.start()
    try:
        yield couriers
    finally:
        deadline = time.monotonic() + drain
        for courier in couriers:
            courier.closing.set()
        for courier in couriers:
            courier.join(max(deadline - time.monotonic(), 0))
            courier.abandoned.set()
            if left := len(journal.waiting(courier.destination.kind)):
                fate = f"wait in {journal.path}" if journal.path else "are lost without --history"
                log.warning("%s: undelivered messages %s: %d.", courier.destination.endpoint, fate, left)


def _content(message: Message) -> bytes:
    try:
        return message.audio.read_bytes() if message.audio else message.body.encode()
    except OSError as error:
        raise RejectedError(f"{message.audio}: {error.strerror}") from None
