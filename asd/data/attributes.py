"""Which of the clips' attributes can serve as classes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from asd.data.clip import Clip

log = logging.getLogger(__name__)

_MOST_VALUES = 10  # up to this many values are classes, however few the clips are


def varied_attributes(clips: Iterable[Clip]) -> dict[str, list[str]]:
    """Find the attributes that have more than one value.

    Args:
        clips: Any clips.

    Returns:
        The sorted values of each such attribute, by its name.
    """
    values = defaultdict(set)
    for clip in clips:
        for name, value in clip.attributes.items():
            values[name].add(value)
    return {name: sorted(values[name]) for name in sorted(values) if len(values[name]) > 1}


def without_identifiers(clips: Sequence[Clip]) -> list[Clip]:
    """Drop the attributes that would give most clips a class of their own, such as a serial number or a comment.

    Args:
        clips: Training clips.

    Returns:
        The clips without any attribute that has, within their machine, more than one value for every two clips.
    """
    values: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for clip in clips:
        for name, value in clip.attributes.items():
            values[clip.machine, name][value] += 1
    dropped = {key for key, counts in values.items() if len(counts) > max(counts.total() / 2, _MOST_VALUES)}
    for machine, name in sorted(dropped):
        log.info("%s: the attribute '%s' differs between most clips, so it is not used as a class.", machine, name)
    return [
        replace(
            clip, attributes={name: v for name, v in clip.attributes.items() if (clip.machine, name) not in dropped}
        )
        if dropped
        else clip
        for clip in clips
    ]
