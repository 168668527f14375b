"""The trained detector: networks, scorers, fusion and thresholds for each machine and section."""

from asd.detector.detector import Detector
from asd.detector.verdict import Verdict

__all__ = ["Detector", "Verdict"]
