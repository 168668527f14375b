"""What recordings exist. Every layout becomes a list of `Clip`; no other package knows a naming convention."""

from asd.clips.clip import Clip, Unit
from asd.clips.selection import Data, read_clips, read_training_clips

__all__ = ["Clip", "Data", "Unit", "read_clips", "read_training_clips"]
