"""Reading files, streams and arrays as checked waveforms or features, and cutting them into windows."""

from asd.audio.decoders import SUFFIXES, open_file
from asd.audio.features import FRAME_RATE, Features, FeatureSettings, as_features
from asd.audio.inputs import CLIP_SUFFIXES, Input, InputSettings, holds_features, open_input
from asd.audio.settings import MIN_SECONDS, AudioSettings
from asd.audio.sources import MAX_CHANNELS, MAX_RATE, MIN_RATE, Source, check_sample_rate, open_array
from asd.audio.streams import WHOLE, Wave, cut, resample, slide, usable_band

__all__ = [
    "CLIP_SUFFIXES",
    "FRAME_RATE",
    "MAX_CHANNELS",
    "MAX_RATE",
    "MIN_RATE",
    "MIN_SECONDS",
    "SUFFIXES",
    "WHOLE",
    "AudioSettings",
    "FeatureSettings",
    "Features",
    "Input",
    "InputSettings",
    "Source",
    "Wave",
    "as_features",
    "check_sample_rate",
    "cut",
    "holds_features",
    "open_array",
    "open_file",
    "open_input",
    "resample",
    "slide",
    "usable_band",
]
