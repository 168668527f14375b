"""Scorers, which turn embeddings, logits or residuals into anomaly scores."""

from asd.scorers.base import References, Scorer
from asd.scorers.level import Level
from asd.scorers.logits import MSP, LogOdds, Posterior, WindowLogOdds
from asd.scorers.neighbours import KNN, Cosine, Neighbours
from asd.scorers.pauses import Pauses
from asd.scorers.residuals import Mahalanobis, ReconstructionError

__all__ = [
    "KNN",
    "MSP",
    "Cosine",
    "Level",
    "LogOdds",
    "Mahalanobis",
    "Neighbours",
    "Pauses",
    "Posterior",
    "ReconstructionError",
    "References",
    "Scorer",
    "WindowLogOdds",
]
