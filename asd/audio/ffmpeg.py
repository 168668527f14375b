"""Decoding through FFmpeg, which finds the format from the content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import Any

import av
import numpy as np

from asd.audio.joined import Part
from asd.audio.sources import BLOCK, Source
from asd.audio.streams import Wave, skip
from asd.errors import AsdError
from asd.files import file_version

# Playlists are left out, since they would make FFmpeg open other files and addresses.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,tta,w64,wav,wv"
_STATE_A_LENGTH = ("mov", "flac", "wav", "matroska")  # for the others FFmpeg guesses it from the bit rate
_MP3_FRAME = 1441  # bytes at most


def open_ffmpeg(part: Part, **options: str) -> Source:
    """Read the header of a file's first audio track.

    Args:
        part: The file, or one recording within it.
        **options: For FFmpeg's demuxer.

    Returns:
        The audio.
    """
    path = part.path

    def decode() -> Iterator[Wave]:
        try:
            with _track(part, options) as track:
                to_float = av.AudioResampler("fltp", frame_size=BLOCK)
                for packed in chain(_frames(track), [None]):  # None flushes the last block
                    for frame in to_float.resample(packed):
                        yield frame.to_ndarray().astype(np.float32, copy=False).T
        except av.FFmpegError as error:
            raise AsdError(f"{path}: truncated or damaged ({error.strerror})") from None
        except ValueError:
            raise AsdError(f"{path}: its sample rate or channels change partway; split it there") from None

    try:
        with _track(part, options) as track:
            container, seconds = track.container, (track.duration or 0) * (track.time_base or 0)
            if not seconds and len(container.streams) == 1:
                seconds = (container.duration or 0) / av.time_base
            if not container.format.name.startswith(_STATE_A_LENGTH):
                seconds = survey(part)[0]
            if not (track.codec_context and track.rate):
                raise AsdError(f"{path}: not audio that can be read; convert it with: ffmpeg -i FILE out.wav")
            frames, lossy = round(seconds * track.rate), not track.codec.lossless
            return Source(
                str(path), track.rate, track.channels, frames, lambda start: skip(decode(), start), lossy=lossy
            )
    except av.FFmpegError as error:
        cause = "truncated or damaged" if part.is_mp4() else "not audio that can be read"  # its index comes last
        raise AsdError(f"{path}: {cause} ({error.strerror}); convert it with: ffmpeg -i FILE out.wav") from None


def survey(part: Part) -> tuple[float, bool]:
    """Go through the packets without decoding them. The result is cached until the file changes.

    Args:
        part: The file, or one recording within it.

    Returns:
        The seconds that are there, and whether an MP3 header before them states a length.
    """
    try:
        return _survey(part, file_version(part.path))
    except av.FFmpegError as error:
        raise AsdError(f"{part.path}: truncated or damaged ({error.strerror})") from None


@lru_cache(maxsize=1024)
def _survey(part: Part, _version: object) -> tuple[float, bool]:
    with _track(part, {}) as track, part.open() as file:
        first, ticks = None, 0
        for packet in track.container.demux(track):
            first, ticks = packet.pos if first is None else first, ticks + (packet.duration or 0)
        file.seek(max((first or 0) - _MP3_FRAME, 0))
        header = re.search(rb"(Xing|Info)\0\0\0|VBRI", file.read(min(first or 0, _MP3_FRAME)))
        return float(ticks * track.time_base), header is not None


@contextmanager
def _track(part: Part, options: dict[str, str]) -> Iterator[Any]:
    with (
        part.open() as file,
        av.open(file, "r", container_options={"format_whitelist": _CONTAINERS, **options}) as container,
    ):
        if not container.streams.audio:
            raise AsdError(f"{part.path}: it has no audio track")
        yield container.streams.audio[0]


def _frames(track: Any) -> Iterator[Any]:
    for packet in track.container.demux(track):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not re.search(rb"ID3|TAG", bytes(packet)):  # the tags between two joined MP3 files are no damage
                raise
