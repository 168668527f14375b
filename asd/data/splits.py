"""Splitting recordings: into what a network trains on and what is held out, and into folds."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from asd.data.clip import Clip
from asd.data.windows import Window
from asd.errors import AsdError

Spans = Mapping[str, Sequence[tuple[float, float]]]
"""Start and end seconds, by the hash of their recording."""

_FEWEST_HELD_OUT = 3
_ENOUGH_HELD_OUT = 20  # supports a false-alarm rate of 5%
_RARE = 10  # recordings of one domain or attribute value, as many as DCASE's target domain has


def hold_out(windows: Sequence[Window], share: float) -> list[Window]:
    """Keep some recordings of one section from a network, so that a threshold can be set on them.

    It takes `share` of the recordings, or up to 20 if that is at most a quarter, and at least 3. They are spread over
    the attributes. The target domain and attribute values of up to ten recordings stay with the network, unless
    nothing else is left to take.

    Args:
        windows: The section's windows.
        share: The share of recordings to hold out. 0 holds out none.

    Returns:
        The windows that remain for training.
    """
    if not share:
        return list(windows)
    clips = {window.group: window.clip for window in windows}
    wanted = max(math.ceil(share * len(clips)), min(_ENOUGH_HELD_OUT, len(clips) // 4), _FEWEST_HELD_OUT)
    wanted = min(wanted, len(clips) - 2)
    in_blocks = any(group + 1 in clips for group in clips)
    if len(windows) > 2 * len(clips) and not in_blocks:  # long takes
        wanted = min(wanted, max(len(clips) // 4, 1))
    if in_blocks:  # blocks of time: one stretch costs only one gap
        held = set(sorted(clips)[-wanted:])
    else:
        groups = sorted(_spare(clips, wanted), key=lambda group: (_labels(clips[group]), group))
        count = min(wanted, max(len(groups) // 2, _FEWEST_HELD_OUT))
        held = {groups[(2 * index + 1) * len(groups) // (2 * count)] for index in range(count)}
    return [window for window in windows if not held & {window.group - 1, window.group, window.group + 1}]


def _labels(clip: Clip) -> list[tuple[str, str]]:
    return [("", clip.domain or ""), *sorted(clip.attributes.items())]


def _spare(clips: Mapping[int, Clip], wanted: int) -> list[int]:
    """Find the groups of the common conditions, or if those are too few, of the least rare ones."""
    counts = Counter(label for clip in clips.values() for label in _labels(clip))
    rarest = {g: 0 if c.domain == "target" else min(map(counts.__getitem__, _labels(c))) for g, c in clips.items()}
    enough = sorted(rarest.values())[-min(2 * min(wanted, _FEWEST_HELD_OUT), len(clips))]
    return [group for group, count in rarest.items() if count >= min(_RARE + 1, enough)]


def spans_of(windows: Sequence[Window]) -> dict[str, list[tuple[float, float]]]:
    """Record which audio a network is trained on, in a form that does not depend on the files' names.

    Args:
        windows: The training windows.

    Returns:
        Their start and end seconds, by the hash of each recording and of its copies.
    """
    spans = defaultdict(list)
    for window in windows:
        for digest in window.digests:
            spans[digest].append((window.start, window.start + window.seconds))
    return dict(spans)


def held_out_of(windows: Sequence[Window], trained_on: Spans) -> list[Window]:
    """Find the windows that a network was not trained on.

    Args:
        windows: One section's windows.
        trained_on: What `spans_of` gave for the network's training windows.

    Returns:
        The windows that share no audio with those. Their neighbours in time are left out too, if two others remain.
    """
    trained = {
        window.group
        for window in windows
        for digest in window.digests
        for start, end in trained_on.get(digest, ())
        if start < window.start + window.seconds and window.start < end
    }
    apart = [window for window in windows if not trained & {window.group - 1, window.group, window.group + 1}]
    return apart if len(apart) >= 2 else [window for window in windows if window.group not in trained]


def cross_validate(training: list[Clip], tested: list[Clip], folds: int) -> Iterator[tuple[list[Clip], list[Clip]]]:
    """Use the data's own split, or else fold it: each fold tests other normal clips, and all anomalies.

    Args:
        training: The clips that may be trained on.
        tested: The labelled clips that may be tested. Without a split, the normal ones are in both lists.
        folds: The number of folds for data without a split.

    Yields:
        Each fold's training and test clips.
    """
    in_both = defaultdict(list)
    for clip in tested:
        if clip.trainable:
            in_both[clip.unit].append(clip)
    if not in_both:
        yield training, tested
        return
    fewest = min(map(len, in_both.values()))
    if not 2 <= folds <= fewest:
        raise AsdError(f"--folds must be from 2 to the fewest normal clips of a section, {fewest}")
    for clips in in_both.values():
        random.Random(0).shuffle(clips)
    for fold in range(folds):
        held = {clip for clips in in_both.values() for clip in clips[fold::folds]}
        yield [c for c in training if c not in held], [c for c in tested if c in held or not c.trainable]
