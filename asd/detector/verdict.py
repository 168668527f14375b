"""The result of scoring one recording."""

from dataclasses import dataclass

STATUSES = ("normal", "anomalous", "stopped", "dead microphone", "interference")
"""The statuses that a recording can have. An exported model gives the index."""


@dataclass(frozen=True)
class Verdict:
    """The score, threshold and status of one recording."""

    machine: str
    section: str
    score: float
    """A higher score is more anomalous."""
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
