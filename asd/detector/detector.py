"""The public interface for loading a detector, scoring recordings with it and saving it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from asd.data import Unit
from asd.detector import store
from asd.detector.base_detector import BaseDetector
from asd.detector.device import Device, choose_device
from asd.detector.networks import StoredNetwork
from asd.detector.section import SectionDetector
from asd.files import StrPath


class Detector(BaseDetector[SectionDetector]):
    """Scores recordings of the machines and sections that it was trained on. `asd.train` and `load` make one.

    Args:
        sections: The detector of each machine and section.
        recipe: The settings that it was trained with, for people to read.
    """

    @classmethod
    def load(cls, folder: StrPath, device: Device = "auto") -> "Detector":
        """Open a saved detector.

        Args:
            folder: What `save` or `asd train` wrote.
            device: Where the networks run: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. If that device cannot be used,
                the CPU is used and a note is logged.

        Returns:
            The detector.
        """
        return cls(*store.load(Path(folder), choose_device(device)))

    def save(self, folder: StrPath) -> None:
        """Write the detector. If this fails, what was in the folder still loads.

        Args:
            folder: A new or empty folder, or an earlier detector to replace.
        """
        store.save(Path(folder), self.sections.values(), self.recipe)

    def _in_turn(self, units: Iterable[Unit]) -> Iterator[SectionDetector]:
        """Keep only one section's networks in memory."""
        previous: set[StoredNetwork] = set()
        for section in super()._in_turn(units):
            needed = set(section.networks.values())
            for network in previous - needed:
                network.release()
            previous = needed
            yield section
