"""A clip is audio or precomputed features. This is where the two are told apart."""

from pathlib import Path

from asd.audio.decoders import SUFFIXES, open_file
from asd.audio.features import FEATURE_SUFFIX, Features, FeatureSettings, open_features
from asd.audio.settings import AudioSettings
from asd.audio.sources import Source

Input = Source | Features
"""An opened clip."""
InputSettings = AudioSettings | FeatureSettings
"""The settings by which a section's clips are read."""
CLIP_SUFFIXES = SUFFIXES | {FEATURE_SUFFIX}


def holds_features(path: Path) -> bool:
    """Tell features from audio by the file's name.

    Args:
        path: The file.

    Returns:
        Whether it is a `.npy` file.
    """
    return path.suffix.lower() == FEATURE_SUFFIX


def open_input(path: Path) -> Input:
    """Open a clip of either kind.

    Args:
        path: The file.

    Returns:
        Its audio or its features.
    """
    return open_features(path) if holds_features(path) and path.is_file() else open_file(path)
