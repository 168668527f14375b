"""Scorers, which turn embeddings, logits or residuals into anomaly scores."""

from asd.scorers.base import References, Scorer
from asd.scorers.level import Level
from asd.scorers.logits import MSP, HeadPosterior, LogOdds, Posterior, WindowLogOdds
from asd.scorers.neighbours import KNN, Cosine, Neighbours
from asd.scorers.pauses import Pauses
from asd.scorers.pyod_models import PyOD
from asd.scorers.resampling import SMOTE, KMeans
from asd.scorers.residuals import Mahalanobis, ReconstructionError

__all__ = [
    "KNN",
    "MSP",
    "SMOTE",
    "Cosine",
    "HeadPosterior",
    "KMeans",
    "Level",
    "LogOdds",
    "Mahalanobis",
    "Neighbours",
    "Pauses",
    "Posterior",
    "PyOD",
    "ReconstructionError",
    "References",
    "Scorer",
    "WindowLogOdds",
]
