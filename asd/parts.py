"""Parts: the torch modules that a detector may name, and how they are written down and built again.

A stored detector is data. It names classes of `asd` or of an installed plugin with their plain arguments, so opening
one runs no code that the user has not installed.
"""

import importlib
import inspect
from functools import cache
from importlib.metadata import entry_points
from typing import Any, ClassVar

from torch import nn

from asd.errors import AsdError

PLUGIN_GROUP = "asd.plugins"
_OWN_MODULES = ("asd.nn", "asd.scorers")

Description = dict[str, Any]


class _RecordsArguments(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        part = super().__call__(*args, **kwargs)
        bound = inspect.signature(type(part).__init__).bind(part, *args, **kwargs)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if name not in ("self", "args", "kwargs")}
        part.__dict__["arguments"] = given | bound.arguments.get("kwargs", {})
        return part


class Part(nn.Module, metaclass=_RecordsArguments):
    """A module that can be rebuilt from its constructor's arguments, which must be JSON values or other parts."""

    arguments: dict[str, Any]
    fetching: ClassVar[tuple[str, ...]] = ()
    """Arguments that read a file or a model hub. They are never stored, and never accepted from a stored part."""

    def stored_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name not in self.fetching}


def describe(part: Part) -> Description:
    """The part's class and arguments, as JSON values."""
    arguments = part.stored_arguments().items()
    return {
        "class_path": _name(type(part)),
        "init_args": {name: describe(value) if isinstance(value, Part) else _plain(value) for name, value in arguments},
    }


def rebuild(description: Description) -> Any:
    """The part that `describe` wrote down, with fresh weights."""
    cls = registered(description["class_path"])
    arguments = description.get("init_args", {})
    if barred := set(arguments) & set(cls.fetching):
        raise AsdError(f"a stored {cls.__name__} may not set '{min(barred)}'")
    return cls(**{name: rebuild(value) if _is_part(value) else value for name, value in arguments.items()})


def check_registered(description: Description) -> None:
    """Fail now if `rebuild` would later."""
    registered(description["class_path"])
    for value in filter(_is_part, description.get("init_args", {}).values()):
        check_registered(value)


def registered(name: str) -> type[Part]:
    """Look a class up among asd's and the plugins'. Nothing is imported on the strength of the name."""
    package = name.partition(".")[0]
    if package == "asd":
        modules = list(_OWN_MODULES)
    else:
        modules = [module for module in _plugin_modules() if module.partition(".")[0] == package]
    for module in modules:
        importlib.import_module(module)
    known = {_name(cls): cls for cls in _subclasses(Part)} if modules else {}
    if name not in known:
        if package == "asd":
            raise AsdError(f"this version of asd has no part '{name}'")
        raise AsdError(
            f"the part '{name}' needs the plugin '{package}': install a package that lists the part's module "
            f"as an entry point in the group '{PLUGIN_GROUP}'"
        )
    return known[name]


@cache
def _plugin_modules() -> list[str]:
    return [entry.module for entry in entry_points(group=PLUGIN_GROUP)]


def _name(cls: type) -> str:
    """Our own parts go by their public name, so that stored detectors outlive a move between files."""
    public = next((module for module in _OWN_MODULES if cls.__module__.startswith(module + ".")), cls.__module__)
    return f"{public}.{cls.__qualname__}"


def _subclasses(cls: type[Part]) -> list[type[Part]]:
    return [found for child in cls.__subclasses__() for found in (child, *_subclasses(child))]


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
