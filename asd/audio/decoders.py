"""Opening audio files: through libsndfile, or through FFmpeg where that cannot read them."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from asd.audio import riff
from asd.audio.sources import BLOCK, Source
from asd.audio.streams import Wave
from asd.errors import AsdError
from asd.files import StrPath

_MP4 = {".m4a", ".mp4"}
_HEADERLESS = {".raw", ".pcm"}
_SNDFILE = {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3"}
_SNDFILE |= {".aif", ".aiff", ".aifc", ".caf", ".au"}
_UNREADABLE = {".aac", ".ac3", ".amr", ".ape", ".wma", ".wv", ".3gp", ".3gpp", ".mka", ".mov", ".webm"}
SUFFIXES = _MP4 | _SNDFILE | _UNREADABLE | _HEADERLESS
"""The suffixes of audio files. A file with one of them that cannot be read is reported, not skipped."""

_CONVERT = "convert it with: ffmpeg -i FILE out.wav"
_NO_LENGTH = 2**63 - 1  # libsndfile's count of frames where a header gives none


def open_file(path: StrPath) -> Source:
    """Read an audio file's header. The samples are decoded later, block by block.

    Args:
        path: The file.

    Returns:
        The audio, with its `rate`, `channels` and `blocks`.
    """
    path = Path(path)
    if not path.is_file():
        raise AsdError(f"{path}: {'a folder or device, not an audio file' if path.exists() else 'no such file'}")
    if path.stat().st_size == 0:
        raise AsdError(f"{path}: the file is empty")
    if path.suffix.lower() in _HEADERLESS:
        raise AsdError(
            f"{path}: raw audio has no header; convert it, as with: ffmpeg -f s16le -ar RATE -i FILE out.wav"
        )
    try:
        overrun = riff.overrun(path)
    except OSError as error:
        raise AsdError(f"{path}: {error.strerror}") from None
    if path.suffix.lower() in _MP4:
        return _open_ffmpeg(path, "mp4")
    if overrun == "stale":
        raise AsdError(
            f"{path}: the file goes on past the length in its header, as when a recorder is cut off; "
            "mend it with: ffmpeg -ignore_length 1 -i FILE out.flac"
        )
    return _open_ffmpeg(path, "wav", ignore_length="1") if overrun else _open_sndfile(path)


def _open_sndfile(path: Path) -> Source:
    name = str(path) if os.name == "nt" else os.fsencode(path)  # soundfile refuses a text name that is not UTF-8

    def decode(start: int) -> Iterator[Wave]:
        try:
            with soundfile.SoundFile(name) as file:
                if start:
                    file.seek(start)
                while len(frames := file.read(BLOCK, "float32", always_2d=True)):
                    yield frames
        except soundfile.LibsndfileError as error:
            raise AsdError(f"{path}: truncated or damaged ({error.error_string.rstrip('.')})") from None

    try:
        info = soundfile.info(name)
    except soundfile.LibsndfileError as error:
        raise AsdError(f"{path}: not audio that can be read ({error.error_string.rstrip('.')}); {_CONVERT}") from None
    if _logs_truncation(info.extra_info):
        raise AsdError(f"{path}: truncated: the file ends before its audio does")
    if info.frames == _NO_LENGTH and info.format == "FLAC":
        return _open_ffmpeg(path, "flac")
    return Source(str(path), info.samplerate, info.channels, info.frames, decode, lossy=info.format in ("MP3", "OGG"))


def _logs_truncation(log: str) -> bool:
    """libsndfile reads a cut WAV, AIFF or OGG file short, and says so only in its log."""
    if match := re.search(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        stated, present = map(int, match.groups())
        return stated > present + 1 and not riff.is_unknown(stated)
    if match := re.search(r"Calculated frame count (\d+) does not match value from 'ds64' chunk of (\d+)", log):
        return int(match[1]) < int(match[2])
    return (
        re.search("lacks an end-of-stream bit|without an End-Of-Stream flag|Junk after the last page", log) is not None
    )


def _open_ffmpeg(path: Path, kind: str, **options: str) -> Source:
    import av

    def decode(start: int) -> Iterator[Wave]:
        try:
            with path.open("rb") as file, av.open(file, "r", kind, options) as container:
                to_float = av.AudioResampler("fltp", frame_size=BLOCK)
                for packed in chain(container.decode(audio=0), [None]):  # None flushes the last block
                    for frame in to_float.resample(packed):
                        if start < frame.samples:
                            yield frame.to_ndarray().astype(np.float32, copy=False).T[start:]
                        start = max(start - frame.samples, 0)
        except av.FFmpegError as error:
            raise AsdError(f"{path}: truncated or damaged ({error.strerror})") from None

    try:
        with path.open("rb") as file, av.open(file, "r", kind, options) as container:
            if not container.streams.audio:
                raise AsdError(f"{path}: it has no audio track")
            track = container.streams.audio[0]
            frames = round((track.duration or 0) * (track.time_base or 0) * track.rate)
            return Source(str(path), track.rate, track.channels, frames, decode, lossy=not track.codec.lossless)
    except av.FFmpegError as error:
        raise AsdError(
            f"{path}: truncated, or not in the format {kind.upper()} ({error.strerror}); {_CONVERT}"
        ) from None
