"""The only way from a file or an array to a checked waveform."""

from asd.audio.decoders import SUFFIXES, open_file
from asd.audio.sources import MAX_CHANNELS, MAX_RATE, MIN_RATE, Source, check_sample_rate, open_array
from asd.audio.streams import WHOLE, Wave, cut, resample, slide, usable_band

__all__ = [
    "MAX_CHANNELS",
    "MAX_RATE",
    "MIN_RATE",
    "SUFFIXES",
    "WHOLE",
    "Source",
    "Wave",
    "check_sample_rate",
    "cut",
    "open_array",
    "open_file",
    "resample",
    "slide",
    "usable_band",
]
