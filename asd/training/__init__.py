"""Lightning: tasks, objectives, the DataModule, samplers and augmentation."""

from asd.training.augmentation import RDT, Augmentation, FastRDT
from asd.training.data import ClipDataModule
from asd.training.mixup import Mixup
from asd.training.objectives import (
    AttributeHeads,
    BatchHardTriplet,
    CrossEntropy,
    Focal,
    Objective,
    SquaredError,
    SubClusterAdaCos,
    Targets,
)
from asd.training.samplers import MEUS, PK, Sampler
from asd.training.tasks.base import Task
from asd.training.tasks.classification import Classification
from asd.training.tasks.masked_patches import MaskedPatches
from asd.training.tasks.outlier_exposure import OutlierExposure
from asd.training.tasks.reconstruction import Reconstruction

__all__ = [
    "MEUS",
    "PK",
    "RDT",
    "AttributeHeads",
    "Augmentation",
    "BatchHardTriplet",
    "Classification",
    "ClipDataModule",
    "CrossEntropy",
    "FastRDT",
    "Focal",
    "MaskedPatches",
    "Mixup",
    "Objective",
    "OutlierExposure",
    "Reconstruction",
    "Sampler",
    "SquaredError",
    "SubClusterAdaCos",
    "Targets",
    "Task",
]
