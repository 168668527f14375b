"""Logging a fault that a long-running command works around, without a line for every attempt."""

import logging

log = logging.getLogger(__name__)


class Trouble:
    """Logs when something begins to fail, when the cause changes, and when it works again.

    Args:
        subject: The file or destination that may fail.
        consequence: A sentence that says what happens meanwhile.
    """

    def __init__(self, subject: object, consequence: str) -> None:
        self.subject, self.consequence = subject, consequence
        self.cause: str | None = None

    def report(self, cause: object) -> None:
        """Note a failure.

        Args:
            cause: An error or a few words.
        """
        text = str(getattr(cause, "strerror", None) or cause)
        if text != self.cause:
            log.warning("%s: %s. %s", self.subject, text, self.consequence)
        self.cause = text

    def clear(self) -> None:
        """Note a success."""
        if self.cause is not None:
            log.info("%s works again.", self.subject)
        self.cause = None
