"""Objects from `class_path` and `init_args`, read by the same parser as `asd fit`'s."""

import json
from functools import cache
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from asd.errors import AsdError
from asd.parser_errors import concise
from asd.settings import Settings


def instantiate(base: type, config: Settings, where: str) -> Any:
    """Check an object's settings, and construct it.

    Args:
        base: The class that the object must be an instance of.
        config: The `class_path` and `init_args` of a subclass, or the arguments of `base` itself.
        where: What an error calls these settings.

    Returns:
        The object.
    """
    if "class_path" not in config:
        config = {"class_path": f"{base.__module__}.{base.__qualname__}", "init_args": config}
    parser = _parser(base)
    try:
        return parser.instantiate_classes(parser.parse_string(json.dumps({"object": config}))).object
    except (ArgumentError, ValueError, TypeError) as error:
        raise AsdError(f"{where}: {concise(str(error))}") from None


@cache
def _parser(base: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--object", type=base)
    return parser
