"""The answer for one recording."""

from dataclasses import dataclass

STATUSES = ("normal", "anomalous", "stopped", "dead microphone", "interference")
"""What a recording can be. An exported model gives the index."""


@dataclass(frozen=True)
class Verdict:
    """What a detector makes of one recording."""

    machine: str
    section: str
    score: float
    """Higher is stranger."""
    threshold: float
    anomalous: bool
    """Whether `score` is above `threshold`."""
    start: float
    """Where the worst window, or the interference, starts in seconds."""
    end: float
    status: str
    """`normal`, `anomalous`, `stopped`, `dead microphone` or `interference`."""

    def __float__(self) -> float:
        return self.score
