"""Splitting labelled data into what is trained on and what is tested."""

import random
from collections import defaultdict
from collections.abc import Iterator

from asd.clips import Clip, Data, read_clips, read_training_clips
from asd.detector.assessment import testable
from asd.errors import AsdError


def splits(data: Data, machine: str | None = None, folds: int = 5) -> Iterator[tuple[list[Clip], list[Clip]]]:
    """The data's own split, or else cross-validation: each fold tests other normal clips, and all anomalies."""
    training, tested = read_training_clips(data, machine), testable(read_clips(data, machine))
    shared = defaultdict(list)
    for clip in tested:
        if clip.trainable:
            shared[clip.unit].append(clip)
    if not shared:
        yield training, tested
        return
    if not 2 <= folds <= min(map(len, shared.values())):
        raise AsdError(
            f"--folds must be from 2 to the fewest normal clips of a section, {min(map(len, shared.values()))}"
        )
    for clips in shared.values():
        random.Random(0).shuffle(clips)
    for fold in range(folds):
        kept_out = {clip for clips in shared.values() for clip in clips[fold::folds]}
        yield [c for c in training if c not in kept_out], [c for c in tested if c in kept_out or not c.trainable]
