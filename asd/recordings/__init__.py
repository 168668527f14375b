"""Clips as sound: checked, told apart from their copies, and cut into windows."""

from asd.recordings.survey import Recording, examine, is_silent, survey
from asd.recordings.windows import MIN_RECORDINGS, Hearing, Window, cut_windows, hold_out, read_windows

__all__ = [
    "MIN_RECORDINGS",
    "Hearing",
    "Recording",
    "Window",
    "cut_windows",
    "examine",
    "hold_out",
    "is_silent",
    "read_windows",
    "survey",
]
