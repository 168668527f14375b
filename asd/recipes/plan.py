"""A recipe once it is resolved against some data: the fits to run, and each section's tree of scores."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asd.data import Clip, Unit, Window
from asd.detector.fusion import Method
from asd.detector.networks import StoredNetwork
from asd.detector.perturbations import Tolerance
from asd.errors import AsdError
from asd.parts import Description, check_portable
from asd.recipes.execution import Execution

if TYPE_CHECKING:
    from asd.recipes.fits import Fit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FixedLeaf:
    """A scorer on a network that needs no training."""

    name: str
    network: Callable[[], StoredNetwork]
    """Makes the network when it is first needed, since that may download it."""
    scorer: Description


@dataclass(frozen=True)
class TrainedLeaf:
    """A scorer on a fit's network, averaged over its snapshots."""

    fit: "Fit"
    scorer: Description
    augmented_references: bool
    last_epochs: int | None


@dataclass(frozen=True)
class PlannedFusion:
    """A weighted fusion of at least one part."""

    name: str
    parts: Sequence["PlannedFusion | FixedLeaf | TrainedLeaf"]
    weights: Sequence[float]
    method: Method
    standardise: bool

    def leaves(self) -> Iterator[FixedLeaf | TrainedLeaf]:
        """Walk the tree.

        Yields:
            The leaves below this fusion.
        """
        for part in self.parts:
            yield from part.leaves() if isinstance(part, PlannedFusion) else [part]


@dataclass
class Plan:
    """All that training a recipe on some data involves. Making a plan trains nothing and writes nothing."""

    windows: dict[Unit, list[Window]]
    trees: dict[Unit, PlannedFusion]
    tolerances: dict[Unit, Tolerance | None]
    fits: list["Fit"]
    """Equal fits are one. Pre-training comes before the fits that use it."""
    work: Path
    record: dict[str, Any]
    """The recipe's `name`, whether it is `quick`, and its settings, which the detector keeps for people to read."""
    test_clips: Sequence[Clip] = ()
    """The labelled clips on which the fits log their AUC."""
    known_faults: Sequence[Clip] = ()
    """Labelled anomalies beside the training clips, whose recall is reported."""

    def check_portable(self) -> None:
        """Refuse, before any training, a class that a saved detector could not name."""
        scorers = [leaf.scorer for tree in self.trees.values() for leaf in tree.leaves()]
        for description in [*scorers, *(fit.network for fit in self.fits if fit.network)]:
            check_portable(description)

    def bytes_needed(self) -> int:
        """Estimate the disk space.

        Returns:
            The bytes of the missing fits, and of the checkpoint that one of them is replacing at any time.
        """
        sizes = [fit.bytes for fit in self.fits if not fit.done]
        return sum(sizes) + max(sizes, default=0)

    def bytes_free(self) -> int:
        """Measure the free disk space.

        Returns:
            The bytes that are free where the fits go.
        """
        return shutil.disk_usage(next(folder for folder in [self.work, *self.work.parents] if folder.exists())).free

    def run(self, execution: Execution) -> None:
        """Do the fits that are missing.

        Args:
            execution: Where and how they run.
        """
        if not self.fits:
            return
        from asd.training.tracking import check_trackers

        check_trackers(execution.track)
        for fit in self.fits if execution.refit else ():
            execution.discard(fit.folder)
        needed, free = self.bytes_needed(), self.bytes_free()
        if needed > free:
            raise AsdError(f"{self.work}: the fits need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")
        log.info("%d of %d fits are already done in %s", sum(f.done for f in self.fits), len(self.fits), self.work)
        if any(fit.pretraining for fit in self.fits):
            log.warning("No published SSAST model is named (--encoder), so one is pre-trained on the training clips.")
        group, failures = f"{self.record['name']}-{self.work.name}", []
        for wave in ([f for f in self.fits if not f.pretraining], [f for f in self.fits if f.pretraining]):
            ready = [fit for fit in wave if not fit.done and (not fit.pretraining or fit.pretraining.done)]
            failures += execution.run([fit.write(execution, group, self.test_clips) for fit in ready])
        if failures:
            heading = f"{len(failures)} of {len(self.fits)} fits failed; the same command does only what is missing:"
            raise AsdError("\n  ".join([heading, *map(str, failures)]))
        for fit in self.fits:
            if figures := fit.failure_to_learn():
                name = f"'{fit.name}' in {fit.folder.name}"
                log.warning("The fit %s ended no better than chance: %s.", name, figures, extra={"once": True})
