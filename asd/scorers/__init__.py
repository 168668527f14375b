"""Embeddings, logits or residuals to anomaly scores."""

from asd.scorers.base import Normal, Scorer
from asd.scorers.level import Level
from asd.scorers.logits import MSP, LogOdds, Posterior
from asd.scorers.neighbours import KNN, Cosine, Neighbours
from asd.scorers.residuals import Mahalanobis, ReconstructionError

__all__ = [
    "KNN",
    "MSP",
    "Cosine",
    "Level",
    "LogOdds",
    "Mahalanobis",
    "Neighbours",
    "Normal",
    "Posterior",
    "ReconstructionError",
    "Scorer",
]
