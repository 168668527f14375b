"""Parts are torch modules that can be described as JSON and built again from it."""

import inspect
from typing import Any, ClassVar

from torch import nn

from asd.errors import AsdError
from asd.registry import check_installed, find_class, public_name

Description = dict[str, Any]
"""A part's `class_path` and `init_args`."""


class _RecordsArguments(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        part = super().__call__(*args, **kwargs)
        bound = inspect.signature(type(part).__init__).bind(part, *args, **kwargs)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if name not in ("self", "args", "kwargs")}
        part.__dict__["arguments"] = given | bound.arguments.get("kwargs", {})
        return part


class Part(nn.Module, metaclass=_RecordsArguments):
    """A module that records its constructor's arguments, which must be JSON values or other parts."""

    arguments: dict[str, Any]
    fetching: ClassVar[tuple[str, ...]] = ()
    """Arguments that read a file or a model hub. They are never stored, and never accepted from a stored part."""
    if_absent: ClassVar[dict[str, Any]] = {}
    """For an argument that is newer than some stored files, the value that applies when a file lacks it."""

    def stored_arguments(self) -> dict[str, Any]:
        """Give the arguments that `describe` records.

        Returns:
            The constructor's arguments by name, without those that fetch something.
        """
        return {name: value for name, value in self.arguments.items() if name not in self.fetching}


def describe(part: Part) -> Description:
    """Describe a part so that it can be rebuilt.

    Args:
        part: Any part. Its weights are not included.

    Returns:
        Its class and arguments, as JSON values.
    """
    arguments = part.stored_arguments().items()
    return {
        "class_path": public_name(type(part)),
        "init_args": {name: describe(value) if isinstance(value, Part) else _plain(value) for name, value in arguments},
    }


def rebuild(description: Description) -> Any:
    """Build a part from what `describe` gave.

    Args:
        description: The part's class and arguments.

    Returns:
        The part, with fresh weights.
    """
    cls = find_class(description["class_path"], Part)
    arguments = cls.if_absent | description.get("init_args", {})
    if refused := set(arguments) & set(cls.fetching):
        raise AsdError(f"a stored {cls.__name__} may not set '{min(refused)}'")
    return cls(**{name: rebuild(value) if _is_part(value) else value for name, value in arguments.items()})


def with_arguments(part: Part, **changes: Any) -> Any:
    """Build a part anew with some arguments changed.

    Args:
        part: The part whose class and other arguments are used.
        **changes: The arguments that differ.

    Returns:
        The new part, with fresh weights.
    """
    return type(part)(**part.arguments | changes)


def check_kind(given: object, base: type[Part], package: str) -> None:
    """Refuse something that is not the kind of part that is needed, such as a plain torch module.

    Args:
        given: An instance or a class.
        base: The class that it must derive from.
        package: Where users import `base` from.
    """
    if not issubclass(cls := given if isinstance(given, type) else type(given), base):
        raise AsdError(f"{cls.__name__} cannot be used here: subclass {package}.{base.__name__}")


def check_portable(description: Description) -> None:
    """Refuse a part that another process could not rebuild.

    Args:
        description: The part's class and arguments.
    """
    check_installed(description["class_path"])
    find_class(description["class_path"], Part)
    for value in filter(_is_part, description.get("init_args", {}).values()):
        check_portable(value)


def _is_part(value: object) -> bool:
    return isinstance(value, dict) and "class_path" in value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise AsdError(f"a part's argument must be a JSON value or another part, not {type(value).__name__}")
