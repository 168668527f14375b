"""Live audio: files that appear in a folder, and raw samples from a pipe."""

import queue
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from asd.audio import Wave
from asd.data import Clip, examine
from asd.data.folders import read_folder
from asd.errors import AsdError, SilentRecordingError

FORMATS = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4"}

_PATIENCE = 15  # times `settle`, before a file that stays unreadable is given up as bad


def new_files(folder: Path, settle: float, follow: bool = True, channel: int = 0) -> Iterator[Clip | None]:
    """Each file once it is whole and has not changed for `settle` seconds, oldest first. `None` marks a quiet poll.

    Without `follow`, it ends when no file is left waiting.
    """
    done: dict[Path, tuple[int, int]] = {}
    waiting: dict[Path, tuple[tuple[int, int], float]] = {}
    while True:
        present = {clip.path: (clip, version) for clip in read_folder(folder) if (version := _version(clip.path))}
        done = {path: version for path, version in done.items() if path in present and present[path][1] == version}
        now = time.monotonic()
        waiting = {
            path: waiting[path] if path in waiting and waiting[path][0] == version else (version, now)
            for path, (_, version) in present.items()
            if path not in done
        }
        for path in sorted(waiting, key=lambda path: (waiting[path][0], path)):
            (version, since), clip = waiting[path], present[path][0]
            if now - since >= settle * (_PATIENCE if follow else 1) or (
                now - since >= settle and _whole(clip, channel)
            ):
                done[path] = version
                yield clip
        if not follow and waiting.keys() <= done.keys():
            return
        yield None
        time.sleep(min(max(settle / 2, 0.05), 1))


def raw_blocks(stream: BinaryIO, sample_format: str, channels: int, size: int, timeout: float) -> Iterator[Wave | None]:
    """Blocks of `size` frames by channels, of which the last may be shorter. `None` when none came in `timeout`."""
    kind = np.dtype(FORMATS[sample_format])
    frame, scale = kind.itemsize * channels, 2.0 ** (1 - 8 * kind.itemsize) if kind.kind == "i" else 1
    arrived: queue.Queue[bytes] = queue.Queue(maxsize=4)

    def read() -> None:
        held = bytearray()
        while piece := stream.read(size * frame - len(held)):
            held += piece
            if len(held) == size * frame:
                arrived.put(bytes(held))
                held.clear()
        arrived.put(bytes(held))

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            content = arrived.get(timeout=timeout)
        except queue.Empty:
            yield None
            continue
        if frames := len(content) // frame:
            yield (np.frombuffer(content, kind, frames * channels) * scale).astype(np.float32).reshape(frames, channels)
        if frames < size:
            return


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:  # rotated away
        return None
    return status.st_mtime_ns, status.st_size


def _whole(clip: Clip, channel: int) -> bool:
    try:
        examine(clip, channel)
    except AsdError as error:
        return isinstance(error, SilentRecordingError)  # whole, and a dead microphone must not wait
    return True
