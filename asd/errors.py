"""Problems that the user can fix."""

from collections.abc import Iterable


class AsdError(Exception):
    """Bad input or an impossible request. The message names the file and the cause."""


class Silent(AsdError):
    """A recording that reads whole, and is all digital silence."""


class Unsuitable(AsdError):
    """The data lacks what a way of learning needs, such as a second section."""


def unknown(kind: str, name: object, known: Iterable[object]) -> AsdError:
    """The error for a name that is not among the known ones."""
    choices = ", ".join(sorted({str(item) for item in known})) or "none"
    return AsdError(f"unknown {kind} '{name}' (known: {choices})")


def missing_extra(purpose: str, extra: str) -> AsdError:
    """The error for an optional dependency that is not installed."""
    return AsdError(f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in a clone of asd")
