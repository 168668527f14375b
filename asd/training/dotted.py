"""The dotted settings of a recipe's `--set` on Lightning's command line, which by itself cannot reach into a list."""

import json
import re
from collections.abc import Sequence

from lightning.pytorch.cli import LightningArgumentParser

from asd import settings
from asd.errors import AsdError

_LIST_ITEM = re.compile(r"--([\w.]+?)\.(\d+(?:\.[\w.]+)?)")


def with_dotted_settings(parser: LightningArgumentParser, arguments: Sequence[str]) -> list[str]:
    """Rewrite `--set KEY=VALUE` as `--KEY=VALUE`, and a change of a list's item as a change of the whole list.

    Args:
        parser: The command line's parser.
        arguments: The command and its options.

    Returns:
        Arguments that the parser takes.
    """
    result: list[str] = []
    words = iter(arguments)
    for word in words:
        if word.partition("=")[0] == "--set":
            if "=" not in (assignment := word.partition("=")[2] or next(words, "")):
                raise AsdError(f"expected KEY=VALUE, not '{assignment}'")
            word = f"--{assignment}"
        option, has_value, value = word.partition("=")
        if match := _LIST_ITEM.fullmatch(option):
            name, item = match.groups()
            key, items = name.rpartition(".")[2], _present_list(parser, result, name)
            parsed = settings.parse(value if has_value else next(words, ""), option)
            word = f"--{name}={json.dumps(settings.changed({key: items}, {f'{key}.{item}': parsed})[key])}"
        result.append(word)
    return result


def _present_list(parser: LightningArgumentParser, arguments: Sequence[str], name: str) -> list[object]:
    earlier = [word for word in arguments if not word.startswith("--print_config")]
    config = parser.parse_args(earlier)
    node = json.loads(parser.dump(config, format="json"))[config.subcommand]
    for key in name.split("."):
        node = (node if key in node else node.get("init_args", {})).get(key) if isinstance(node, dict) else None
    if not isinstance(node, list):
        raise AsdError(f"--{name} is not a list in the configs and options before it, so it has no numbered items")
    return node
