"""Shortening jsonargparse's messages, which list every type that a setting was tried as."""

import re

_TRIAL = re.compile(
    r"Does not validate against any of the Union subtypes|Subtypes: .*|Errors:|Given value(?: type)?: .*"
    r"""|Expected a <class 'NoneType'>|Expected a path but .*|Parser key "object":|"""
)


def concise(message: str) -> str:
    """Keep the settings' names and the causes.

    Args:
        message: What jsonargparse says of a wrong setting.

    Returns:
        One line.
    """
    lines = [line.strip().removeprefix("- ") for line in message.splitlines()]
    kept = [line if line.endswith(":") else f"{line};" for line in lines if not _TRIAL.fullmatch(line)]
    text = " ".join(kept).removesuffix(";") or message
    return re.sub(r"""(?:Parser key|Problem with given class_path) ["']([^"']+)["']:""", r"\1:", text)
