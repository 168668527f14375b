"""DCASE file names, 2020 to 2026."""

import re
from pathlib import Path

from asd.data.clip import LABELS, Clip, section_name
from asd.files import legible

UNPAIRED = "condition"
"""The attribute that holds the end of a name which forms no pairs."""

_BY_ID = re.compile(r"(?:(?P<label>normal|anomaly)_)?id_(?P<section>\d+)_\d+")
_BY_SECTION = re.compile(
    r"section_(?P<section>\d+)(?:_(?P<domain>source|target))?(?:_(?P<split>train|test))?"
    r"(?:_(?P<label>normal|anomaly))?_\d+(?:_(?P<attributes>.*))?"
)
_SUPPLEMENT = re.compile(r"section_(?P<section>\d+)_(?:machine|noise)_.*")
_FUSED_PAIR = re.compile(r"([A-Za-z][a-z]+)(\d+|[A-Z])")


def parse_name(path: Path) -> Clip:
    """Read the section, split, domain, label and attributes from a file's name.

    Args:
        path: The file. Its folders are not looked at.

    Returns:
        The clip. A name in no DCASE form gives at most a label.
    """
    if match := _BY_ID.fullmatch(path.stem):
        return Clip(path, section=section_name(match["section"]), label=match["label"], year=2020)
    if match := _BY_SECTION.fullmatch(path.stem):
        return Clip(
            path,
            section=section_name(match["section"]),
            split=match["split"] or "test",  # only test clips are released without their split
            domain=match["domain"],
            label=match["label"],
            attributes=parse_attributes(legible(match["attributes"] or "")),
        )
    if match := _SUPPLEMENT.fullmatch(path.stem):
        return Clip(path, section=section_name(match["section"]), split="supplemental")
    words = re.findall("[a-z]+", path.stem.lower())
    labels = {LABELS[word] for word in words if word in LABELS}
    return Clip(path, label=min(labels, default=None))  # "anomaly" wins over "normal"


def parse_attributes(text: str) -> dict[str, str]:
    """Parse the attributes at the end of a DCASE file name.

    Args:
        text: Pairs such as `car_A1_spd_28V` or `weight00_BckgA`.

    Returns:
        The values by name. Text that forms no pairs is the one attribute `condition`, and `noAttribute` gives none.
    """
    if text.lower() in ("", "noattribute", "noattributes"):
        return {}
    words = text.split("_")
    fused = [_FUSED_PAIR.fullmatch(word) for word in words]
    if all(fused):
        return {match[1]: match[2] for match in fused if match}
    if len(words) % 2:
        return {UNPAIRED: text}
    return dict(zip(words[::2], words[1::2], strict=True))
