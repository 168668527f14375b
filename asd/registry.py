"""Which classes a stored detector or checkpoint may name: those of asd, and those of installed plugins.

Nothing is ever imported because a file names it, so opening an untrusted detector runs none of its author's code.
"""

import importlib
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar

from asd.errors import AsdError

PLUGIN_GROUP = "asd.plugins"
_PUBLIC_MODULES = ("asd.nn", "asd.scorers", "asd.training")

T = TypeVar("T")


def public_name(cls: type) -> str:
    """Name a class so that stored files still load if it moves between asd's source files.

    Args:
        cls: Any class.

    Returns:
        A name such as `asd.nn.TDNN`, or the module and name of a class from elsewhere.
    """
    module = next((name for name in _PUBLIC_MODULES if cls.__module__.startswith(name + ".")), cls.__module__)
    return f"{module}.{cls.__qualname__}"


def find_class(name: str, base: type[T]) -> type[T]:
    """Look a class up among those of asd, of the plugins, and of the modules that this process has already imported.

    Args:
        name: What `public_name` gave.
        base: The class must be a subclass of this one.

    Returns:
        The class.
    """
    package = name.partition(".")[0]
    for module in ("asd.nn", "asd.scorers") if package == "asd" else _plugin_modules(package):
        importlib.import_module(module)
    known = {public_name(cls): cls for cls in _subclasses(base)}
    if name not in known:
        raise AsdError(f"this version of asd has no part '{name}'") if package == "asd" else _missing_plugin(name)
    return known[name]


def check_installed(name: str) -> None:
    """Refuse a class that another process could not find, since it is neither asd's nor a plugin's.

    Args:
        name: What `public_name` gave.
    """
    package = name.partition(".")[0]
    if package != "asd" and not _plugin_modules(package):
        raise _missing_plugin(name)


def _missing_plugin(name: str) -> AsdError:
    return AsdError(
        f"the part '{name}' needs the plugin '{name.partition('.')[0]}': install a package that lists the part's "
        f"module as an entry point in the group '{PLUGIN_GROUP}'"
    )


@cache
def _plugin_modules(package: str) -> list[str]:
    return [entry.module for entry in entry_points(group=PLUGIN_GROUP) if entry.module.partition(".")[0] == package]


def _subclasses(cls: type[T]) -> list[type[T]]:
    return [found for child in cls.__subclasses__() for found in (child, *_subclasses(child))]
