"""The healthy window that is most like a recording, and its audio where the training file is still there."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asd.audio import Wave
from asd.data import Clip, Recording, examine
from asd.detector.section import SectionDetector, TrainingRecord, WindowRecord
from asd.detector.spectrograms import level_of, mean_spectrum, stored_spectra, unpack
from asd.errors import attempt


@dataclass(frozen=True)
class Healthy:
    """A training window, as the detector remembers it."""

    record: TrainingRecord
    span: tuple[float, float] | None
    """Its start and end in the recording, in seconds. A detector of format 1 does not know them."""
    levels: np.ndarray
    """Its spectrogram in dB against its own level, of shape (bins, frames)."""
    level: float
    """That level, in dB against full scale."""


def nearest_healthy(section: SectionDetector, samples: Wave) -> Healthy:
    """Pick the stored window whose mean spectrum is most like a window's. Those that training left out are passed over.

    Args:
        section: A detector of audio.
        samples: The window, at the rate of the section's spectrograms.

    Returns:
        That window. The level counts a tenth as much as the shape of the spectrum.
    """
    stored = section.reference_spectrograms
    places = {window.number: (record, window) for record in section.records for window in record.windows}
    differences = mean_spectrum(section.spectrogram.levels(samples).numpy()) - stored_spectra(stored.outputs["picture"])
    distances = np.abs(differences - np.median(differences, axis=1, keepdims=True)).mean(1)
    distances += 0.1 * np.abs(level_of(samples) - stored.outputs["level"].numpy())
    ranked = [(row, *places[int(stored.windows[row])]) for row in np.argsort(distances, kind="stable")]
    row, record, window = next((own for own in ranked if not _is_left_out(section, *own[1:])), ranked[0])
    span = (window.start, window.end) if window.end else None
    return Healthy(record, span, unpack(stored.outputs["picture"][row]), float(stored.outputs["level"][row]))


def find_file(section: SectionDetector, record: TrainingRecord, clips: Iterable[Clip] = ()) -> Path | str:
    """Look for a training recording where it was, and among other files of its name. Its samples must be unchanged.

    Args:
        section: The detector that was trained on it.
        record: What that detector stores about it.
        clips: Where else it may be.

    Returns:
        The file, or a sentence that says why it cannot be played.
    """
    known = [Path(own) for own in (record.taught_from, *(section.sources.get(own) for own in record.digests)) if own]
    for path in (*known, *(clip.path for clip in clips if clip.path.name == record.name)):
        found = attempt(examine, Clip(path), section.audio.channel)
        if isinstance(found, Recording) and found.digest in record.digests:
            return path
    if not known:
        cause = "the detector does not know where its file is"
    else:
        cause = f"{known[0]} has changed" if attempt(known[0].is_file) is True else f"{known[0]} is gone"
    return (
        f"The nearest healthy recording, {record.name}, cannot be played: {cause}, and a detector keeps no audio. "
        "Name the training recordings with --healthy."
    )


def _is_left_out(section: SectionDetector, record: TrainingRecord, window: WindowRecord) -> bool:
    middle = (window.start + window.end) / 2
    return any(
        own.name == record.name and (own.start is None or own.end is None or own.start <= middle <= own.end)
        for own in (section.commissioning.left_out if section.commissioning else ())
    )
