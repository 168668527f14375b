"""Listing and checking recordings: layouts, manifests, duplicates, training windows and splits.

Every layout becomes a list of `Clip`, so no other package knows a naming convention. `asd.audio` reads the samples.
"""

from asd.data.clip import Clip, Unit
from asd.data.recordings import Recording, examine, examine_all
from asd.data.splits import hold_out
from asd.data.windows import Window, cut_windows, read_windows

__all__ = [
    "Clip",
    "Recording",
    "Unit",
    "Window",
    "cut_windows",
    "examine",
    "examine_all",
    "hold_out",
    "read_windows",
]
