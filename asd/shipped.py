"""The model configs and recipes that come with asd, and the `include` by which one builds on another."""

from pathlib import Path
from typing import Literal

from asd import settings
from asd.errors import AsdError, unknown
from asd.settings import Settings

_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""The folder of the shipped files. A wheel carries the checkout's `configs/` inside the package."""

Kind = Literal["models", "recipes"]


def names(kind: Kind) -> list[str]:
    """List the shipped files of one kind.

    Args:
        kind: `models` for the configs of `asd fit`, or `recipes`.

    Returns:
        Their names without the suffix, sorted.
    """
    return sorted(path.stem for path in (CONFIGS / kind).glob("*.yaml"))


def find(name: str, kind: Kind, beside: Path = Path()) -> Path:
    """Find a YAML file of the user's, or else a shipped one.

    Args:
        name: A path, or a shipped file's name such as `resnet34`.
        kind: Where to look among the shipped files.
        beside: The folder that a relative path starts from.

    Returns:
        The file.
    """
    inside = Path(name).relative_to("configs") if Path(name).parts[:1] == ("configs",) else name
    for path in beside / name, CONFIGS / inside, CONFIGS / kind / f"{name}.yaml":
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
            return path
    if Path(name).suffix:
        raise AsdError(f"{beside / name}: no such YAML file")
    raise unknown("recipe" if kind == "recipes" else "config", name, names(kind))


def layers(path: Path, kind: Kind, including: tuple[Path, ...] = ()) -> list[Path]:
    """Follow a file's `include`.

    Args:
        path: A config or a recipe.
        kind: Where to look for included files that do not lie beside it.
        including: The files that led here.

    Returns:
        The files to lay over one another, ending with `path`.
    """
    if path.resolve() in including:
        raise AsdError(f"{path}: the file includes itself")
    included = settings.read(path).get("include") or []
    found = [find(str(name), kind, path.parent) for name in (included if isinstance(included, list) else [included])]
    return [*(layer for other in found for layer in layers(other, kind, (*including, path.resolve()))), path]


def read_config(path: Path) -> Settings:
    """Read a config of `asd fit`.

    Args:
        path: The file.

    Returns:
        Its settings, laid over those of the files that it includes.
    """
    content: Settings = {}
    for layer in layers(path, "models"):
        content = settings.merge(content, settings.read(layer))
    return {key: value for key, value in content.items() if key != "include"}
