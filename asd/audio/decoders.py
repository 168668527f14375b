"""Opening audio files by their content: through libsndfile, or through FFmpeg where that cannot read them whole."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import soundfile

from asd.audio import riff
from asd.audio.joined import Part, parts_of
from asd.audio.sources import BLOCK, CODEC_SLACK, Source
from asd.audio.streams import Wave, skip
from asd.errors import AsdError
from asd.files import StrPath

_HEADERLESS = {".raw", ".pcm"}
_LOSSLESS = {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".au"}
_LOSSLESS |= {".ape", ".wv", ".tta"}
_LOSSY = {".ogg", ".oga", ".opus", ".mp2", ".mp3", ".m4a", ".m4b", ".aac", ".ac3", ".amr", ".wma", ".mka", ".weba"}
_VIDEO = {".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".mkv", ".webm", ".avi", ".flv", ".mpg", ".mts", ".wmv"}
SUFFIXES = _LOSSLESS | _LOSSY | _VIDEO | _HEADERLESS
"""The files of a folder that are taken for audio. One of them that cannot be read is reported, not skipped."""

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
        return _end_to_end([_open_part(part) for part in parts_of(path)])
    except OSError as error:
        raise AsdError(f"{path}: {error.strerror}") from None


def _end_to_end(sources: Sequence[Source]) -> Source:
    first = sources[0]
    if len(sources) == 1:
        return first
    if len({(source.rate, source.channels) for source in sources}) > 1:
        raise AsdError(f"{first.name}: it joins recordings of different sample rates or channels; keep them apart")

    def decode(start: int) -> Iterator[Wave]:
        return skip((block for source in sources for block in source._decode(0)), start)

    frames, lossy = sum(source.frames for source in sources), any(source.lossy for source in sources)
    return replace(first, frames=frames, lossy=lossy, _decode=decode)


def _open_part(part: Part) -> Source:
    with part.open() as file:
        overrun = riff.overrun(file)
    if overrun == "stale":
        raise AsdError(
            f"{part.path}: the file goes on past the length in its header, as when a recorder is cut off; "
            "mend it with: ffmpeg -ignore_length 1 -i FILE out.flac"
        )
    if not (overrun or part.is_mp4()) and (source := _open_sndfile(part)):  # libsndfile takes any `.mp3` for MP3
        return source
    from asd.audio.ffmpeg import open_ffmpeg  # slow to import

    return open_ffmpeg(part, **({"ignore_length": "1"} if overrun else {}))


@contextmanager
def _sndfile(part: Part) -> Iterator[soundfile.SoundFile]:
    name = str(part.path) if os.name == "nt" else os.fsencode(part.path)  # it refuses a text name that is not UTF-8
    with ExitStack() as stack:
        yield stack.enter_context(soundfile.SoundFile(name if part.is_whole else stack.enter_context(part.open())))


def _open_sndfile(part: Part) -> Source | None:
    """Give None for what libsndfile cannot open, or would not read to its end."""

    def decode(start: int) -> Iterator[Wave]:
        try:
            with _sndfile(part) as file:
                if start:
                    file.seek(start)
                while len(frames := file.read(BLOCK, "float32", always_2d=True)):
                    yield frames
        except soundfile.LibsndfileError as error:
            raise AsdError(f"{part.path}: truncated or damaged ({error.error_string.rstrip('.')})") from None

    try:
        with _sndfile(part) as file:
            rate, channels, frames = file.samplerate, file.channels, file.frames
            kind, log = file.format, file.extra_info
    except soundfile.LibsndfileError:
        return None
    if _logs_truncation(log):
        raise AsdError(f"{part.path}: truncated: the file ends before its audio does")
    if (frames == _NO_LENGTH and kind == "FLAC") or (kind == "MP3" and _misjudges_length(part, frames / rate)):
        return None
    return Source(str(part.path), rate, channels, frames, decode, lossy=kind in ("MP3", "OGG"))


def _misjudges_length(part: Part, seconds: float) -> bool:
    """libsndfile trusts an MP3 file's first header, and without one guesses from the first frame's bit rate."""
    from asd.audio.ffmpeg import survey

    present, is_stated = survey(part)
    return present > seconds + CODEC_SLACK or (not is_stated and abs(present - seconds) > CODEC_SLACK / 2)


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
