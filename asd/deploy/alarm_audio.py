"""Saving the audio around each alarm in a folder of limited size."""

import io
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile

from asd.audio import Wave
from asd.data import Unit
from asd.deploy.trouble import Trouble
from asd.files import replacing

BEFORE, AFTER = 60, 20
"""The seconds that are saved up to an alarm, and after it."""

_OURS = re.compile(r"\.?alarm-\d{8}T\d{6}Z-[\w-]*-[0-9a-f]{32}\.flac(\.[0-9a-f]{8}\.partial)?")


@dataclass
class _Recording:
    path: Path
    pieces: list[Wave]
    missing: int
    """The number of samples that are still to come."""


class AlarmAudio:
    """Remembers each section's latest audio, and writes it to a FLAC file when an alarm is raised.

    The oldest of its own files are deleted to make room. Other files are neither counted nor touched. A file that
    cannot be written is reported in the log, and raises no error.

    Args:
        folder: It is created if it is missing.
        max_bytes: The most that the files may hold together.
    """

    def __init__(self, folder: Path, max_bytes: int = 500_000_000) -> None:
        self.folder, self.max_bytes = folder.absolute(), max_bytes
        self.folder.mkdir(parents=True, exist_ok=True)
        self._recent: dict[Unit, list[Wave]] = defaultdict(list)
        self._rates: dict[Unit, int] = {}
        self._unfinished: dict[Unit, _Recording] = {}
        self._trouble = Trouble(folder, "Alarms go on without their audio.")

    def add(self, unit: Unit, samples: Wave, rate: int) -> None:
        """Take in a section's next audio. If an alarm has just been raised, its file is extended.

        Args:
            unit: The section.
            samples: One channel.
            rate: The sample rate in Hz, which is always the same for a section.
        """
        samples = samples.copy()  # a view would keep its whole block in memory
        self._recent[unit], self._rates[unit] = _last([*self._recent[unit], samples], BEFORE * rate), rate
        if recording := self._unfinished.pop(unit, None):
            recording.pieces.append(samples[: recording.missing])
            recording.missing -= len(samples)
            content = _flac(recording.pieces, rate)
            if len(content) <= self.max_bytes and self._write(recording.path, content) and recording.missing > 0:
                self._unfinished[unit] = recording

    def save(self, unit: Unit, alarm_id: str) -> Path | None:
        """Write the audio that led to an alarm. Its start is cut off if the whole does not fit the limit.

        Args:
            unit: The section.
            alarm_id: The alarm's id, with which the file's name ends.

        Returns:
            The file, or None if there is no audio or it cannot be written.
        """
        if not self._recent[unit]:
            return None
        rate, pieces = self._rates[unit], list(self._recent[unit])
        while len(content := _flac(pieces, rate)) > self.max_bytes:
            if (length := sum(map(len, pieces))) < rate:
                self._trouble.report("the size limit does not hold a second of audio")
                return None
            pieces = _last(pieces, length // 2)
        label = "-".join(re.sub(r"[^\w-]", "_", name)[:20] for name in unit)
        path = self.folder / f"alarm-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{label}-{alarm_id}.flac"
        if not self._write(path, content):
            return None
        self._unfinished[unit] = _Recording(path, pieces, AFTER * rate)
        return path

    def _write(self, path: Path, content: bytes) -> bool:
        try:
            self._make_room(len(content), path)
            with replacing(path) as temporary:
                temporary.write_bytes(content)
        except OSError as error:
            self._trouble.report(error)
            return False
        self._trouble.clear()
        return True

    def _make_room(self, size: int, replaced: Path) -> None:
        files = []
        for path in self.folder.glob("*alarm-*"):
            with suppress(FileNotFoundError):
                if _OURS.fullmatch(path.name) and path != replaced and path.is_file() and not path.is_symlink():
                    files.append((path.stat().st_mtime_ns, path.stat().st_size, path))
        for _, own_size, path in sorted(files, reverse=True):
            if (size := size + own_size) > self.max_bytes:
                path.unlink(missing_ok=True)


def _last(pieces: list[Wave], length: int) -> list[Wave]:
    """Keep the last samples. The pieces are never joined, which would double their memory."""
    kept = []
    for piece in reversed(pieces):
        if length > 0 and len(piece):
            kept.append(piece[-length:])
            length -= len(piece)
    return kept[::-1]


def _flac(pieces: list[Wave], rate: int) -> bytes:
    """With 24 bits a quiet recording keeps its score. Floats beyond full scale are scaled down, and not clipped."""
    peak = max(np.abs(piece).max(initial=1) for piece in pieces)
    with soundfile.SoundFile(content := io.BytesIO(), "w", rate, 1, "PCM_24", format="FLAC") as file:
        for piece in pieces:
            file.write(piece / peak)
    return content.getvalue()
