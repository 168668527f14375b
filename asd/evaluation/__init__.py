"""Computing the official metrics of DCASE Task 2 from scores and labels."""

from asd.evaluation.metrics import Outcome, evaluate

__all__ = ["Outcome", "evaluate"]
