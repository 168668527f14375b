"""The commands `asd recipes` and `asd configs`."""

from argparse import Namespace
from pathlib import Path

from asd.cli import options as shared
from asd.cli import tables
from asd.errors import AsdError
from asd.files import write_text


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    for command in recipes, configs:
        parser = shared.command(commands, command)
        parser.add_argument("name", nargs="?", metavar="NAME", help="print this one instead of the list")
        parser.add_argument("--out", type=Path, metavar="FILE.yaml", help="copy it to a new file, to change it there")


def recipes(options: Namespace) -> None:
    """List the shipped recipes and what each needs, or copy one."""
    from asd import shipped
    from asd.recipes.recipe import summary

    if options.name or options.out:
        _give(shipped.find(_name(options), "recipes", shipped.CONFIGS).read_text(encoding="utf-8"), options.out)
    else:
        rows = [(name, *summary(name)) for name in shipped.names("recipes")]
        print(tables.table(["recipe", "what it is", "needs", "variants"], rows))


def configs(options: Namespace) -> None:
    """List the shipped configs of `asd fit`, or copy one with all that it includes."""
    import yaml

    from asd import settings, shipped

    def text(name: str) -> str:
        return shipped.find(name, "models", shipped.CONFIGS).read_text(encoding="utf-8")

    if not (options.name or options.out):
        rows = [(name, text(name).splitlines()[0].removeprefix("# ")) for name in shipped.names("models")]
        print(tables.table(["config", "what it is"], rows))
        return
    path, content = shipped.find(_name(options), "models", shipped.CONFIGS), text(options.name)
    if "include" in settings.read(path):
        content = f"{content.splitlines()[0]}\n{yaml.safe_dump(shipped.read_config(path), sort_keys=False)}"
    _give(content, options.out)


def _name(options: Namespace) -> str:
    if not options.name:
        raise AsdError("--out needs the NAME of the file to copy")
    return str(options.name)


def _give(content: str, out: Path | None) -> None:
    if out is None:
        print(content, end="")
    elif out.exists():
        raise AsdError(f"{out}: it exists, so it is left alone; choose another name")
    else:
        write_text(out, content)
        print(f"Wrote {out}")
