"""Writing files so that a crash leaves the old content or the new, never a part."""

import csv
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from asd.errors import AsdError

StrPath = str | os.PathLike[str]

INNER_LOCK = ".asd.lock"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Write a file or folder atomically. Missing parent folders are created.

    Args:
        path: The destination.

    Yields:
        A temporary path that replaces `path` if the block succeeds. For a pipe or a device it is `path` itself.
    """
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or device, such as /dev/stdout
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other processes from writing to a folder or file. An error is raised at once if one already is.

    The lock is re-entrant, and is released if its process ends.

    Args:
        folder: The folder or file. It need not exist.

    Yields:
        Nothing. The lock is held during the block.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    inside = folder.is_dir() and not os.access(folder.parent, os.W_OK)  # as a volume that is mounted into a container
    path = folder / INNER_LOCK if inside else folder.with_name(f".{folder.name}.lock")
    lock = FileLock(path, timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise AsdError(f"{folder}: another run is writing here; wait for it or choose another folder") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1 and os.name == "posix":  # whoever opened it meanwhile sees that it has no name
            path.unlink(missing_ok=True)
        lock.release()


def check_output(path: Path | None, signature: bytes) -> None:
    """Refuse to write over anything but an empty file or an earlier result of the same kind.

    Args:
        path: The output file, or None if there is none.
        signature: A regular expression that is found in the first 512 bytes of such a result.
    """
    if path and path.is_dir():
        raise AsdError(f"{path}: this is a folder; give a file name")
    if path and path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            start = file.read(512)
        if not re.search(signature, start):
            raise AsdError(f"{path}: it exists and is not an earlier result, so it is left alone; choose another name")


def file_version(path: Path) -> tuple[int, int, int]:
    """Make the key under which something about a file is cached.

    Args:
        path: The file.

    Returns:
        A value that changes when the file is written to or replaced.
    """
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def share(source: Path, target: Path) -> None:
    """Give one file the content of another, as a hard link if possible and otherwise as a copy.

    Args:
        source: The existing file.
        target: The file to create or replace.
    """
    with replacing(target) as temporary:
        try:
            temporary.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, temporary)


def legible(name: str) -> str:
    """Make a file's name safe to draw, store and send.

    Args:
        name: The name, whose bytes need not be UTF-8.

    Returns:
        The name with `?` for each byte that is not.
    """
    return name.encode(errors="replace").decode()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Hash a file's content.

    Args:
        path: The file.
        algorithm: A name that `hashlib` knows.

    Returns:
        The digest in hexadecimal.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def write_text(path: StrPath, text: str) -> None:
    """Write a UTF-8 file atomically.

    Args:
        path: The file.
        text: Its content. Characters that cannot be encoded are written as backslash escapes.
    """
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: StrPath, content: object) -> None:
    """Write a JSON file atomically.

    Args:
        path: The file.
        content: JSON values. NaN and infinity are refused.
    """
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def write_csv(path: StrPath, rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Args:
        path: The file.
        rows: The rows, including any header.
    """
    with (
        replacing(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        csv.writer(file).writerows([_inert(cell) for cell in row] for row in rows)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA) else cell


def as_written(cell: str) -> str:
    """Undo the escaping of formulas in `write_csv`.

    Args:
        cell: A cell's text as it is in the file.

    Returns:
        The text without the apostrophe that `write_csv` added.
    """
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(_FORMULA) else cell
