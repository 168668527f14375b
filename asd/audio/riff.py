"""Checking that a WAV header accounts for all the audio, since libsndfile silently stops at the stated length."""

import os
import re
import struct
from typing import BinaryIO, Literal

_UNKNOWN = (0, 0), (0x7FFF0000, 0x80000000), (0xFFFF0000, 0xFFFFFFFF)
_TRIFLE = 1024  # bytes


def is_unknown(length: int) -> bool:
    """Tell whether a length is a placeholder, as recorders write when their output is a pipe.

    Args:
        length: The length of the data chunk in a WAV header, in bytes.

    Returns:
        Whether it is 0 or one of the usual values near 2 or 4 GiB.
    """
    return any(low <= length <= high for low, high in _UNKNOWN)


def overrun(file: BinaryIO) -> Literal["unknown", "stale"] | None:
    """Find out whether audio continues past the length in a WAV header. Chunks, tags and zeros are not audio.

    Args:
        file: Any file, open for reading.

    Returns:
        `unknown` if audio continues and the stated length is a placeholder, `stale` if it continues past a real length,
            and None if it does not continue or the file is not RIFF.
    """
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(12)[:4] != b"RIFF":
        return None
    while len(header := file.read(8)) == 8:
        name, length = struct.unpack("<4sI", header)
        left = size - file.seek(length + length % 2, os.SEEK_CUR)
        if name == b"data":
            file.seek(-(length % 2), os.SEEK_CUR)  # not every writer pads a chunk
            rest = file.read(_TRIFLE)
            chunk = re.match(rb"\0?[\w ]{4}(.{4})", rest, re.DOTALL)
            is_chunk = chunk is not None and int.from_bytes(chunk[1], "little") <= left
            if left < _TRIFLE or is_chunk or rest.startswith((b"ID3", b"APETAGEX")):
                return None
            return "unknown" if is_unknown(length) else "stale" if any(rest) else None
    return None
