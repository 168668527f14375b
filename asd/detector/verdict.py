"""The answer for one recording."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    """`anomalous` is `score > threshold`. `start` and `end` are the seconds that the worst window spans."""

    machine: str
    section: str
    score: float
    threshold: float
    anomalous: bool
    start: float
    end: float

    def __float__(self) -> float:
        return self.score
