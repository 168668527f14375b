"""Problems that the user can fix.

There is one convention. Work on one thing raises `AsdError`. Work on many files returns a result or an `AsdError` for
each, through `attempt`, and a caller that needs them all passes that list to `require_all`.
"""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class AsdError(Exception):
    """Bad input or an impossible request. The message names the file and the cause."""


class SilentRecordingError(AsdError):
    """A recording can be read to its end, and all of it is digital silence."""


class UnsuitableDataError(AsdError):
    """The data lacks what a task needs, such as a second section."""


def attempt(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | AsdError:
    """Do the work on one file of many, so that a bad file does not stop the others.

    Args:
        work: The function to call.
        *args: Its positional arguments.
        **kwargs: Its keyword arguments.

    Returns:
        The function's result, or the error that it raised.
    """
    try:
        return work(*args, **kwargs)
    except AsdError as error:
        return error
    except OSError as error:
        return from_os_error(error)


def require_all(results: Iterable[T | AsdError]) -> list[T]:
    """Check that the work on every file succeeded.

    Args:
        results: A result or an error for each file.

    Returns:
        The results.

    Raises:
        AsdError: One error that lists every bad file.
    """
    results = list(results)
    if errors := [str(result) for result in results if isinstance(result, AsdError)]:
        count = "1 file" if len(errors) == 1 else f"{len(errors)} files"
        raise AsdError("\n  ".join([f"{count} cannot be used; mend or remove:", *errors]))
    return [result for result in results if not isinstance(result, AsdError)]


def from_os_error(error: OSError) -> AsdError:
    """Word an error of the operating system as asd's own errors are worded.

    Args:
        error: The original error.

    Returns:
        An error that names the file, if it is known, and the cause.
    """
    return AsdError(f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")


def unknown(kind: str, name: object, known: Iterable[object]) -> AsdError:
    """Make the error for a name that is not among the known ones.

    Args:
        kind: What the name stands for, such as `machine`.
        name: The name that was given.
        known: The names that would have been right.

    Returns:
        An error that lists the known names.
    """
    choices = ", ".join(sorted({str(item) for item in known})) or "none"
    return AsdError(f"unknown {kind} '{name}' (known: {choices})")


def missing_extra(purpose: str, extra: str) -> AsdError:
    """Make the error for an optional dependency that is not installed.

    Args:
        purpose: What the user asked for.
        extra: The package's extra that provides it.

    Returns:
        An error that gives the command to install the extra.
    """
    return AsdError(f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in a clone of asd")


def can_train() -> bool:
    """Tell the full install from the small one, without importing torch.

    Returns:
        Whether torch is installed.
    """
    return find_spec("torch") is not None


def needs_full_install(purpose: str) -> AsdError:
    """Make the error for work that the small install cannot do.

    Args:
        purpose: What the user asked for.

    Returns:
        An error that says what this install can do, and how to get the other.
    """
    return AsdError(
        f"{purpose} needs the full install (pip install . in a clone of asd, in another environment). This one has no "
        "torch: it runs `asd score`, `monitor` and `serve` on an .onnx file that `asd export` wrote"
    )
