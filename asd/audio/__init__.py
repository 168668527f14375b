"""The only way from a file or an array to a checked waveform."""

from asd.audio.sources import SUFFIXES, Source, open_array, open_file
from asd.audio.streams import WHOLE, Wave, cut, resample, slide, usable_band

__all__ = ["SUFFIXES", "WHOLE", "Source", "Wave", "cut", "open_array", "open_file", "resample", "slide", "usable_band"]
