"""The DataLoader's settings, and one that resumes an interrupted epoch at the batch where it stopped."""

import logging
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler

from asd.training.batch import Batch
from asd.training.datasets import ExampleReader
from asd.training.resources import Resources

log = logging.getLogger(__name__)


def training_options(
    reader: ExampleReader, batch_size: int, workers: int | None, resources: Resources, device: torch.device
) -> dict[str, Any]:
    """Decide how training batches reach the network, and fill the reader's cache if that needs it.

    Args:
        reader: Reads the clips.
        batch_size: Clips per batch.
        workers: The user's number of workers, or None to choose it.
        resources: This rank's part of the machine.
        device: Where the network runs.

    Returns:
        The DataLoader's arguments.
    """
    sizes = reader.sizes
    batch_bytes, cached = batch_size * min(max(sizes), 4 * reader.length), sum(sizes) <= reader.room
    if not workers and cached and not reader.changes_waveform and resources.gpu_holds(sum(sizes)):
        log.info("The training clips take %.0f MB, and are kept on the GPU.", sum(sizes) / 1e6)
        reader.preload(device, resources.cores)
        return loader_options(0, batch_bytes, resources) | {"pin_memory": False}
    if workers is None:
        workers = resources.workers(batch_bytes, reader.changes_waveform or not cached)
        if resources.gpu_memory:
            log.info("%d workers feed the GPU; data.num_workers sets another number.", workers)
    if workers and resources.shared_memory:
        reader.preload(torch.device("cpu"), resources.cores)
    elif workers:  # spawned workers each fill a cache of their own
        reader.room //= workers
    return loader_options(workers, batch_bytes, resources)


def loader_options(workers: int, batch_bytes: int, resources: Resources) -> dict[str, Any]:
    """Set a DataLoader up for a dataset whose items are whole batches.

    Args:
        workers: The number of its processes.
        batch_bytes: The size of one batch.
        resources: This rank's part of the machine.

    Returns:
        The DataLoader's arguments.
    """
    # With a generator of its own, a loader leaves torch's global random numbers alone.
    options: dict[str, Any] = {"batch_size": None, "collate_fn": _as_it_is, "generator": torch.Generator()}
    if workers:
        options |= {"persistent_workers": True, "prefetch_factor": resources.prefetch(batch_bytes, workers)}
        options["multiprocessing_context"] = "fork" if resources.shared_memory else None
    return options | {"num_workers": workers, "pin_memory": resources.gpu_memory > 0}


def _as_it_is(batch: Batch) -> Batch:
    return batch


class EpochSampler(DistributedSampler[int]):
    """Numbers an epoch's batches for `TrainingBatches`, which already holds only this rank's share.

    Lightning tells a `DistributedSampler` the epoch and leaves it in place. It would wrap and reshuffle any other.

    Args:
        length: Batches per epoch.
    """

    def __init__(self, length: int) -> None:
        super().__init__(range(length), num_replicas=1, rank=0, shuffle=False)  # type: ignore[arg-type]
        self.skipped = 0

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.epoch * len(self) + self.skipped, (self.epoch + 1) * len(self)))


class ResumableLoader(DataLoader[Batch]):
    """Lightning keeps its `state_dict` in each checkpoint, as it does for any stateful DataLoader."""

    _position = (0, 0)
    _resume_at = (0, 0)

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        # This is a generator, so it starts at the first batch. By then Lightning has set the epoch.
        epoch = getattr(self.sampler, "epoch", 0)
        done, self._resume_at = self._resume_at[1] % len(self) if self._resume_at[0] == epoch else 0, (0, 0)
        if isinstance(self.sampler, EpochSampler):
            self.sampler.skipped = done
        for number, batch in enumerate(super().__iter__(), done + 1):
            self._position = epoch, number
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Give the loader's position.

        Returns:
            The epoch, and how many of its batches have been given out.
        """
        return dict(zip(("epoch", "batches"), self._position, strict=True))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from a saved position.

        Args:
            state: What `state_dict` gave.
        """
        self._position = self._resume_at = state["epoch"], state["batches"]
