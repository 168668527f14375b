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
    """Poll a folder for recordings. A file that changes is given again.

    Args:
        folder: The folder, including its subfolders.
        settle: The seconds for which a file must be unchanged. With `follow`, one that cannot be read to its end is
            held back for 15 times as long.
        follow: Keep polling. Otherwise it ends when no file is left waiting.
        channel: The channel that is read to check that a file is complete.

    Yields:
        Each settled file's clip, oldest first, and None after each poll.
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
    """Read interleaved raw audio from a stream until it ends.

    Args:
        stream: The stream.
        sample_format: `s16le`, `s32le` or `f32le`.
        channels: The number of channels.
        size: Frames per block. The last block may be shorter.
        timeout: The seconds to wait for a block.

    Yields:
        Blocks of shape (frames, channels) with a full scale of 1, and None whenever the timeout passes.
    """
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
        return isinstance(error, SilentRecordingError)  # a silent file is complete, and is reported at once
    return True
