"""Deciding whether a section has a second microphone whose sound is to be cancelled."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Literal

from asd.audio import AudioSettings
from asd.data.names import parse_name
from asd.data.recordings import Recording, examine_all
from asd.errors import AsdError, require_all

log = logging.getLogger(__name__)

NoiseChannel = int | Literal["auto"] | None
"""A channel, or `auto` for channel 1 in the layout of DCASE 2026 and none otherwise."""

_LEAST_LEFT = 1e-4  # of the power; between two real microphones, cancelling removes far less
_CHECKED = 5  # recordings


def noise_channel_of(recordings: Sequence[Recording], channel: int | None, wanted: NoiseChannel) -> int | None:
    """Resolve `auto`. The layout of 2026 is told from earlier ones by its two channels.

    Args:
        recordings: One section's training recordings.
        channel: The machine's channel, if the user chose one.
        wanted: What the user asked for.

    Returns:
        The channel, or None.
    """
    if wanted != "auto":
        return wanted
    is_2026 = not channel and all(own.channels == 2 and parse_name(own.clip.path).domain for own in recordings)
    return 1 if is_2026 else None


def with_noise_channel(audio: AudioSettings, recordings: Sequence[Recording], noise: int | None) -> AudioSettings:
    """Check the noise channel of every recording, and refuse one that is a copy of the machine's.

    Args:
        audio: The section's settings without it.
        recordings: Its training recordings.
        noise: The channel, or None.

    Returns:
        The settings with it.
    """
    if noise is None:
        return audio
    require_all(examine_all([recording.clip for recording in recordings], noise))
    both, checked = replace(audio, noise_channel=noise), recordings[:: -(-len(recordings) // _CHECKED)]

    def power(settings: AudioSettings, recording: Recording) -> float:
        return float(next(settings.read(recording.clip.path, [(0, audio.window)], audio.recorded_rate)).var()) + 1e-30

    if (left := median(power(both, own) / power(audio, own) for own in checked)) < _LEAST_LEFT:
        raise AsdError(
            f"{checked[0].clip.path}: channel {noise} is a copy of channel {audio.channel}, so cancelling it leaves "
            "nothing. Train with --noise-channel none"
        )
    note = f"the sound of channel {noise} is cancelled from channel {audio.channel}, by {-10 * math.log10(left):.1f} dB"
    log.info("%s: %s.", checked[0].clip.unit, note, extra={"once": True})
    return both
