"""Choosing a section's channel, band and window from its training recordings."""

import logging
from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np

from asd.audio import AudioSettings, Wave, cut, open_file, usable_band
from asd.data.clip import Clip
from asd.data.recordings import Recording
from asd.errors import AsdError, attempt

log = logging.getLogger(__name__)

MIN_RECORDINGS = 5
FEWEST_BLOCKS = 10
"""Fewer than `MIN_RECORDINGS` recordings are cut into at least this many windows."""
_LONGEST_CLIP, _WINDOW = 20.0, 10.0  # seconds
_WHOLE = 1.1  # windows
_MOST_STRAYS = 0.25  # of the recordings
_DEAF_DB = 15
_HISS = 1.5  # the most `_structure` that steady noise shows
_CHANNELS_CHECKED = 7  # recordings


def check_first_channel(clips: Sequence[Clip]) -> None:
    """Refuse channel 0 as the default if, like an unplugged input, it is far quieter than another or holds only hiss.

    Args:
        clips: Some of a section's clips.
    """
    checked = clips[:: -(-len(clips) // _CHANNELS_CHECKED)]
    faults = [(clip, fault) for clip in checked if isinstance(fault := attempt(_channel_fault, clip), tuple)]
    if 2 * len(faults) > len(checked):
        clip, (cause, other) = faults[0]
        raise AsdError(
            f"{clip.path}: channel 0 {cause} channel {other}, here and in most files beside it. Say which one holds "
            f"the machine: --channel {other}, or --channel 0"
        )


def without_strays(recordings: Sequence[Recording], wanted_rate: int | None = None) -> list[Recording]:
    """Leave out the files of a lower sample rate than most have, since the lowest rate decides the band for all.

    Args:
        recordings: One section's recordings.
        wanted_rate: The recipe's sample rate, if it has one. Files that reach it are all kept.

    Returns:
        The recordings that have the band.
    """
    band = sorted(usable_band(recording.rate) for recording in recordings)[len(recordings) // 2]
    band = min(band, usable_band(wanted_rate)) if wanted_rate else band
    strays = [recording for recording in recordings if usable_band(recording.rate) < band]
    if len(strays) > _MOST_STRAYS * len(recordings):
        rates = ", ".join(f"{count} at {rate} Hz" for rate, count in Counter(r.rate for r in recordings).most_common())
        lowest = min(strays, key=lambda recording: recording.rate)
        raise AsdError(
            f"{lowest.clip.path}: the training files differ in sample rate ({rates}), and the lowest would limit the "
            f"band of all. Remove the narrow files, or accept that with --set sample_rate={lowest.rate}"
        )
    for recording in strays:
        log.warning("%s is left out: at %d Hz it lacks the others' band.", recording.clip.path, recording.rate)
    return [recording for recording in recordings if usable_band(recording.rate) >= band]


def audio_settings(recordings: Sequence[Recording], channel: int, seconds: float | None) -> AudioSettings:
    """Choose the window, and record the training audio's lowest rate, share of silence and use of lossy codecs.

    Args:
        recordings: One section's different recordings.
        channel: The audio channel.
        seconds: The window. By default it is the recordings' median length, or 10 s if that is over 20 s.

    Returns:
        The settings.
    """
    lengths = [recording.seconds for recording in recordings]
    seconds = seconds or (median(lengths) if median(lengths) <= _LONGEST_CLIP else _WINDOW)
    if len(recordings) < MIN_RECORDINGS:
        seconds = min(seconds, sum(lengths) / FEWEST_BLOCKS)
    usual = sorted(recordings, key=lambda member: -member.silent_share)[len(recordings) // 25 :]  # a few may be faulty
    rate, lossy = min(recording.rate for recording in recordings), any(recording.lossy for recording in recordings)
    return AudioSettings(channel, rate, seconds, 0, _WHOLE, lossy).allowing(member.silent_share for member in usual)


def _channel_fault(clip: Clip) -> tuple[str, int] | None:
    """Say what is wrong with channel 0 in the first seconds, and which channel is better."""
    source = open_file(clip.path)
    if source.channels == 1:
        return None
    openings = [next(cut(source.blocks(channel), [(0, 10 * source.rate)])) for channel in range(source.channels)]
    levels = 10 * np.log10([samples.var() + 1e-20 for samples in openings])
    if (below := levels.max() - levels[0]) > _DEAF_DB:
        return f"is {below:.0f} dB quieter than", int(levels.argmax())
    structure = [_structure(samples) for samples in openings]
    only_hiss = structure[0] < _HISS and max(structure) > max(_HISS, _HISS * structure[0])
    return ("holds only hiss, unlike", int(np.argmax(structure))) if only_hiss else None


def _structure(samples: Wave) -> float:
    """Measure tones or changes of loudness, in units of what steady noise of any smooth spectrum shows by chance."""
    from scipy.signal import spectrogram  # slow to import, and most recordings have one channel

    power = spectrogram(samples.astype(float), window="hann", nperseg=min(512, len(samples)), noverlap=0)[2]
    power = power[2:200:2] + 1e-30  # every second bin, since neighbours are correlated
    bins, frames = power.shape
    spectrum = power.mean(1, keepdims=True)
    tones = np.diff(np.log(spectrum), 2, axis=0).std() * np.sqrt(frames / 6)  # a second difference has 6 variances
    return float(max(tones, (power / spectrum).mean(0).std() * np.sqrt(bins)))
