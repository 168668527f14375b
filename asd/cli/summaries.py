"""The summaries that the commands print after saving a detector."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from asd.audio import FeatureSettings
from asd.cli.tables import printable, table

if TYPE_CHECKING:
    from asd.detector import Detector
    from asd.detector.updating import Taught


def saved(detector: "Detector", folder: Path) -> str:
    """Describe a detector, and say how far each section can be trusted.

    Args:
        detector: The detector.
        folder: Where it was saved.

    Returns:
        A table, and a paragraph for each section.
    """
    rows, paragraphs = [], []
    for unit, own in detector.sections.items():
        audio, report = own.audio, own.commissioning
        if isinstance(audio, FeatureSettings):
            clips = f"{audio.bins} by {audio.frames}", "features"
        else:
            clips = f"{audio.window:.1f} s", f"{audio.recorded_rate} Hz"
        takes, state = (report.takes, report.state) if report else (None, None)
        rows.append([*unit, len(own.records), takes, *clips, f"{own.threshold_for():.4g}", state])
        if report:
            lines = [
                textwrap.fill(printable(line), 110, initial_indent="  ", subsequent_indent="    ")
                for line in report.findings()
            ]
            paragraphs.append("\n".join([f"{printable(unit)}: {report.state.upper()}", *lines]))
    header = ["machine", "section", "recordings", "takes", "window", "audio", "threshold", "state"]
    return "\n\n".join([table(header, rows), *paragraphs, f"Saved to {folder}"])


def taught(clips: "Sequence[Taught]") -> str:
    """List the score that each added clip had before it was added.

    Args:
        clips: What `update` added.

    Returns:
        A table with the most anomalous clip first, and a warning if any was flagged.
    """
    rows = [
        [clip.path, f"{before.score:.4g}", f"{before.threshold:.4g}", f"{min(deviations, 999):.1f}", before.status]
        for clip, before, deviations in sorted(clips, key=lambda own: -own.deviations)
    ]
    text = table(["added", "score", "threshold", "deviations above normal", "it was"], rows)
    if flagged := sum(own.before.anomalous for own in clips):
        text += (
            f"\n\n{flagged} of these had been flagged, and sounds like them now pass. If one is in fact faulty, "
            "take this back with `asd update --undo`."
        )
    return text
