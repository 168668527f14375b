"""A DataLoader that resumes an interrupted epoch at the batch where it stopped."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler

from asd.training.batch import Batch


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
