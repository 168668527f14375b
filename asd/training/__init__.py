"""Lightning: tasks, objectives, the DataModule, samplers and augmentation."""

from asd.training.augmentation import RDT, Augmentation, BackgroundNoise, FastRDT, SpecAugment
from asd.training.batch import Batch
from asd.training.data import ClipDataModule
from asd.training.labels import Attribute, Conditions, Labelling, OneAgainstRest, Sections, SectionsAgainstRest
from asd.training.mixup import Mixup
from asd.training.objectives import (
    ArcFace,
    AttributeHeads,
    BatchHardTriplet,
    BinaryHeads,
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
from asd.training.tasks.network import NetworkTask
from asd.training.tasks.outlier_exposure import OutlierExposure
from asd.training.tasks.reconstruction import Reconstruction

__all__ = [
    "MEUS",
    "PK",
    "RDT",
    "ArcFace",
    "Attribute",
    "AttributeHeads",
    "Augmentation",
    "BackgroundNoise",
    "Batch",
    "BatchHardTriplet",
    "BinaryHeads",
    "Classification",
    "ClipDataModule",
    "Conditions",
    "CrossEntropy",
    "FastRDT",
    "Focal",
    "Labelling",
    "MaskedPatches",
    "Mixup",
    "NetworkTask",
    "Objective",
    "OneAgainstRest",
    "OutlierExposure",
    "Reconstruction",
    "Sampler",
    "Sections",
    "SectionsAgainstRest",
    "SpecAugment",
    "SquaredError",
    "SubClusterAdaCos",
    "Targets",
    "Task",
]
