"""Clips as sound: checked, told apart from their copies, and cut into windows."""

from asd.recordings.hearing import Hearing
from asd.recordings.silence import is_silent
from asd.recordings.survey import Recording, examine, survey
from asd.recordings.windows import MIN_RECORDINGS, Window, cut_windows, hold_out, read_windows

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
