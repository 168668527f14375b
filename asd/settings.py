"""Merging nested settings, and changing them by dotted name."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import get_loader

from asd.data.tables import read_text
from asd.errors import AsdError

Settings = dict[str, Any]


def parse(text: str, origin: object) -> Any:
    """Parse YAML as `asd fit` does, so that `1e-3` is a number.

    Args:
        text: The YAML.
        origin: The file or option that it came from, for the error.

    Returns:
        The value, or None for blank text.
    """
    try:
        return get_loader("yaml")(text) if text.strip() else None
    except yaml.YAMLError as error:
        raise AsdError(f"{origin}: not valid YAML: {' '.join(str(error).split())}") from None


def read(path: Path) -> Settings:
    """Read a YAML file whose top level is a mapping.

    Args:
        path: The file.

    Returns:
        Its settings. An `include` is not followed.
    """
    content = parse(read_text(path), path)
    if not isinstance(content, dict):
        raise AsdError(f"{path}: expected 'key: value' lines")
    return merge({}, content)


def merge(base: Any, changes: Any) -> Any:
    """Merge nested settings. Lists are replaced whole, and so is an object whose `class_path` changes.

    Args:
        base: The settings to start from. They are not modified.
        changes: The values that override them.

    Returns:
        The merged copy.
    """
    if not isinstance(changes, Mapping):
        return copy.deepcopy(changes)
    if not isinstance(base, Mapping) or changes.get("class_path", base.get("class_path")) != base.get("class_path"):
        base = {}
    return copy.deepcopy(dict(base)) | {key: merge(base.get(key), value) for key, value in changes.items()}


def changed(base: Settings, changes: Mapping[str, Any]) -> Settings:
    """Set dotted names such as `model.mixup.alpha`. `init_args` may be left out, and a number picks from a list.

    Args:
        base: The settings to start from. They are not modified.
        changes: The new values, by dotted name.

    Returns:
        The changed copy.
    """
    result = copy.deepcopy(base)
    for name, value in changes.items():
        _set(result, name.split("."), value)
    return result


def _set(node: Settings, keys: list[str], value: Any) -> None:
    if "class_path" in node and keys[0] not in ("class_path", "init_args"):
        node = node.setdefault("init_args", {})
    key, rest = keys[0], keys[1:]
    if not rest:
        node[key] = merge(node.get(key), value)
    elif isinstance(items := node.get(key), list):
        if not rest[0].isdigit() or int(rest[0]) >= len(items):
            raise AsdError(f"'{key}' is a list of {len(items)}: name an item by its number, from 0")
        numbered = {rest[0]: items[int(rest[0])]}
        _set(numbered, rest, value)
        items[int(rest[0])] = numbered[rest[0]]
    else:
        if not isinstance(node.get(key), dict):
            node[key] = {}
        _set(node[key], rest, value)
