"""Files that are several recordings end to end, as `cat` makes them. Most decoders silently stop after the first."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any, BinaryIO

from asd.files import file_version

_SIZED = (b"RIFF", b"FORM")  # WAV and AIFF state their whole size
_SIGNATURES = [  # a literal to search for, and the whole start of a FLAC, Ogg, MP4 or Matroska file
    (b"fLaC", rb"fLaC[\0\x80]\0\0\x22"),
    (b"OggS\0\2", rb"OggS\0\x02\0{8}"),
    (b"ftyp", rb"\0\0\0.ftyp[\w ]{4}"),
    (b"\x1aE\xdf\xa3", rb"\x1aE\xdf\xa3.{1,8}B[\x82\x86\xf7]"),
]
_HEAD, _CHUNK = 32, 1 << 20  # bytes
_SHORTEST = 256  # bytes; the streams of one Ogg file all start within these


@dataclass(frozen=True)
class Part:
    """The bytes of one recording within a file."""

    path: Path
    start: int
    stop: int
    is_whole: bool = False

    def open(self) -> BinaryIO:
        """Open the part for reading.

        Returns:
            A file that starts and ends with it.
        """
        return self.path.open("rb") if self.is_whole else io.BufferedReader(_Range(self))

    def is_mp4(self) -> bool:
        """Look at the first bytes.

        Returns:
            Whether they are those of an MP4, M4A or MOV file.
        """
        with self.open() as file:
            return file.read(8)[4:] == b"ftyp"


def parts_of(path: Path) -> list[Part]:
    """Find where a file's own kind of header occurs again. The result is cached until the file changes.

    Args:
        path: A file that is not empty.

    Returns:
        Its recordings, of which there is usually one.
    """
    starts = _starts(path, file_version(path))
    return [Part(path, start, stop, len(starts) == 1) for start, stop in pairwise([*starts, path.stat().st_size])]


@lru_cache(maxsize=1024)
def _starts(path: Path, _version: object) -> list[int]:
    with path.open("rb") as file:
        head = file.read(_HEAD)
        if head[:4] in _SIZED:
            return list(_by_size(file, head[:4]))
        starts = [0]
        for literal, pattern in (signature for signature in _SIGNATURES if re.match(signature[1], head, re.DOTALL)):
            for place in _occurrences(file, literal):
                file.seek(start := max(place - head.index(literal), 0))
                if start >= starts[-1] + _SHORTEST and re.match(pattern, file.read(_HEAD), re.DOTALL):
                    starts.append(start)
        return starts


def _by_size(file: BinaryIO, kind: bytes) -> Iterator[int]:
    start = file.seek(0)
    while (header := file.read(8)).startswith(kind):
        yield start
        start = file.seek(start + 8 + int.from_bytes(header[4:], "little" if kind == b"RIFF" else "big"))
        start = file.seek(start + (file.read(1) == b"\0"))  # an odd size is padded


def _occurrences(file: BinaryIO, literal: bytes) -> Iterator[int]:
    for offset in count(0, _CHUNK):
        file.seek(offset)
        if not (chunk := file.read(_CHUNK + len(literal) - 1)):
            return
        found = -1
        while (found := chunk.find(literal, found + 1)) >= 0:
            yield offset + found


class _Range(io.RawIOBase):
    def __init__(self, part: Part) -> None:
        self.part, self.file = part, part.path.open("rb", buffering=0)
        self.file.seek(part.start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.file.readinto(memoryview(buffer)[: max(self.part.stop - self.file.tell(), 0)])

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = (self.part.start, self.file.tell(), self.part.stop)[whence]
        return self.file.seek(max(origin + offset, self.part.start)) - self.part.start

    def close(self) -> None:
        self.file.close()
        super().close()
