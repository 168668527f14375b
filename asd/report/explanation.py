"""Where a recording differs from the normal sound that is most like it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from asd.audio import Source
from asd.detector import Verdict
from asd.detector.inspection import shares_of
from asd.detector.prediction import predict
from asd.detector.section import SectionDetector
from asd.detector.spectrograms import HOP_SECONDS, level_of, unpack

_COMPARED = 8  # nearest normal spectrograms
_LOUDER_DB, _STEADY_DB = 3.0, 1.5
_MOST_REGIONS = 6


@dataclass(frozen=True)
class Region:
    """A span in seconds and a band in Hz, with the level there in dB relative to normal. It is negative if quieter."""

    start: float
    end: float
    low: float
    high: float
    decibels: float


@dataclass(frozen=True)
class Explanation:
    """A recording's verdict, and the comparison of one of its windows with the nearest normal window."""

    verdict: Verdict
    start: float
    """Where the drawn window starts in the recording."""
    levels: np.ndarray
    """That window's spectrogram in dB, of shape (bins, frames)."""
    normal_levels: np.ndarray
    """The nearest normal window's spectrogram, shifted to the same gain."""
    normal_name: str
    """The name of that window's recording."""
    frequencies: np.ndarray
    """The centre of each bin in Hz."""
    level_change: float
    """The drawn window's level in dB relative to the nearest normal window's."""
    regions: list[Region]
    """Where the two differ, the strongest first. The regions come from the spectrograms, whatever the recipe."""
    shares: dict[str, float]
    """Each member's share in the score. They add up to 1."""


def explain(section: SectionDetector, source: Source) -> Explanation:
    """Score a recording, and compare the window that decided its verdict with the nearest normal spectrograms.

    Args:
        section: The detector of its machine and section.
        source: The recording.

    Returns:
        The verdict, the spectrograms, and up to six regions in which they differ.
    """
    (verdict, outputs, window), maker, stored = (
        predict(section, source),
        section.spectrogram,
        section.reference_spectrograms,
    )
    span = round(window[0] * maker.rate), round((window[1] - window[0]) * maker.rate)
    (samples,) = section.audio_settings.stretches(source, [span], maker.rate)
    levels, normals = maker.levels(samples).numpy(), [unpack(picture) for picture in stored.outputs["picture"]]
    differences = _spectrum(levels) - np.array([_spectrum(normal) for normal in normals])
    gains = np.median(differences, axis=1)
    order = np.argsort(np.abs(differences - gains[:, None]).mean(1))[:_COMPARED]
    nearest = [normals[index] + gains[index] for index in order]

    boxes = list(_louder_patches(levels, nearest))
    boxes += [box for box in _steady_bands(levels, nearest) if not any(_overlap(box[0], other[0]) for other in boxes)]
    boxes += _pause(levels, nearest)
    boxes.sort(key=lambda box: -abs(box[2]) * np.sqrt((box[0].stop - box[0].start) * (box[1].stop - box[1].start)))
    edges = np.interp(np.arange(len(levels) + 1) - 0.5, np.arange(len(levels)), maker.frequencies)
    regions = [
        Region(
            window[0] + frames.start * HOP_SECONDS,
            min(window[0] + (frames.stop + 1) * HOP_SECONDS, window[1]),
            float(edges[bins.start]),
            float(edges[bins.stop]),
            change,
        )
        for bins, frames, change in boxes[:_MOST_REGIONS]
    ]
    name = next(
        record.name for record in section.records if int(stored.windows[order[0]]) in (w.number for w in record.windows)
    )
    level_change = level_of(samples) - float(stored.outputs["level"][order[0]])
    shares = shares_of(section, outputs, verdict.status == "interference")
    return Explanation(verdict, window[0], levels, nearest[0], name, maker.frequencies, level_change, regions, shares)


Box = tuple[slice, slice, float]
"""Bins, frames, and the change in dB."""


def _spectrum(levels: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.mean(10 ** (levels / 10), 1))


def _smooth(levels: np.ndarray) -> np.ndarray:
    return 10 * np.log10(ndimage.uniform_filter(10 ** (levels.astype(float) / 10), (3, 2)).clip(1e-9))


def _louder_patches(levels: np.ndarray, normals: list[np.ndarray]) -> Iterator[Box]:
    """Find where a band is louder than it ever gets in the nearest normal clips."""
    excess = _smooth(levels) - np.max([_smooth(normal).max(1) for normal in normals], 0)[:, None]
    patches, _ = ndimage.label(ndimage.maximum_filter(excess > 0, (5, 9)))
    for bins, frames in ndimage.find_objects(patches * (excess > 0)):
        if (peak := float(excess[bins, frames].max())) > _LOUDER_DB:
            yield bins, frames, peak


def _steady_bands(levels: np.ndarray, normals: list[np.ndarray]) -> Iterator[Box]:
    """Find the bands whose mean level lies outside that of the nearest normal clips."""
    spectra = np.array([_spectrum(normal) for normal in normals])
    change = _spectrum(levels) - np.clip(_spectrum(levels), spectra.min(0), spectra.max(0))
    for sign in 1, -1:
        for (bins,) in ndimage.find_objects(ndimage.label(sign * change > _STEADY_DB)[0]):
            yield bins, slice(0, levels.shape[1]), float(sign * np.abs(change[bins]).max())


def _pause(levels: np.ndarray, normals: list[np.ndarray]) -> list[Box]:
    """Find a pause between strikes that is longer than those of the nearest normal clips."""
    usual, strike = np.quantile(normals[0].mean(0), [0.3, 0.97])

    def longest(picture: np.ndarray) -> slice:
        pauses = ndimage.find_objects(ndimage.label(picture.mean(0) < (usual + strike) / 2)[0])
        return max((frames for (frames,) in pauses), key=lambda frames: frames.stop - frames.start, default=slice(0, 0))

    own, *others = (longest(picture) for picture in [levels, *normals])
    if strike - usual < 6 or own.stop - own.start <= 1.2 * max(other.stop - other.start for other in others):
        return []
    return [(slice(0, len(levels)), own, float(usual - strike))]


def _overlap(one: slice, other: slice) -> bool:
    return one.start < other.stop and other.start < one.stop
