"""Precomputed features must not be mixed with audio, and must have one shape within a section."""

from collections import Counter
from collections.abc import Sequence

from asd.audio import holds_features
from asd.data.clip import Clip
from asd.data.recordings import Recording
from asd.errors import AsdError


def of_the_rarer_kind(clips: Sequence[Clip]) -> list[AsdError]:
    """Find audio among features, or features among audio.

    Args:
        clips: Any clips.

    Returns:
        An error for each clip of the kind that there are fewer of.
    """
    mostly_features = 2 * sum(holds_features(clip.path) for clip in clips) > len(clips)
    cause = "audio among features" if mostly_features else "features among audio"
    strays = [clip for clip in clips if holds_features(clip.path) != mostly_features]
    return [AsdError(f"{clip.path}: {cause}; a detector takes one kind or the other") for clip in strays]


def of_another_shape(recordings: Sequence[Recording]) -> list[AsdError]:
    """Find the arrays whose shape is not the commonest one.

    Args:
        recordings: One section's features.

    Returns:
        An error for each such array.
    """
    shapes = {recording: f"{recording.channels} by {recording.seconds:.0f}" for recording in recordings}
    ((usual, _),) = Counter(shapes.values()).most_common(1)
    return [
        AsdError(f"{recording.clip.path}: its shape is {shape}, and that of most clips is {usual}")
        for recording, shape in shapes.items()
        if shape != usual
    ]
