"""Changes that are drawn afresh for every training clip and epoch."""

from asd.training.augmentation.background import BackgroundNoise
from asd.training.augmentation.base import Augmentation, Chain
from asd.training.augmentation.masks import SpecAugment, masked
from asd.training.augmentation.rdt import RDT, FastRDT, features_of

__all__ = ["RDT", "Augmentation", "BackgroundNoise", "Chain", "FastRDT", "SpecAugment", "features_of", "masked"]
