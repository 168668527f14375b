"""Scores and truth to the official figures of DCASE Task 2."""

from asd.evaluation.metrics import Outcome, evaluate

__all__ = ["Outcome", "evaluate"]
