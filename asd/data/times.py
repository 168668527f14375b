"""When clips were recorded, from a manifest's times as people write them, or from the files."""

import contextlib
import re
from collections.abc import Collection
from datetime import datetime

from asd.data.clip import Clip
from asd.errors import AsdError

_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:[T_ -]?(\d\d)[:.-]?(\d\d)(?:[:.-]?(\d\d))?)?(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_DOTTED_CLOCK = re.compile(r"(?:(?<=\d\d[ T])|(?<=\d\d, ))\d\d?\.\d\d(?:\.\d\d)?$")


def in_iso_form(texts: Collection[str]) -> dict[str, str]:
    """Read one column of times. A date such as 3/4/2026 gets the order that the column's other dates show.

    Args:
        texts: The column's cells.

    Returns:
        The ISO 8601 form of each cell that can be read and is not ambiguous. Dates with dots have the day first.
    """
    dates = [match for text in texts if (match := _YEAR_LAST.search(text))]
    day_first = any(int(date[1]) > 12 for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    if not (day_first or month_first):
        day_first = all(date[2] == "." for date in dates)
    result = {}
    for text in texts:
        date = _YEAR_LAST.search(text)
        is_ambiguous = date and day_first == month_first and int(date[1]) != int(date[3])
        if not is_ambiguous and (moment := _parse(text, bool(date) and day_first)):
            result[text] = moment.isoformat()
    return result


def recording_time(clip: Clip) -> datetime:
    """Find out when a clip was recorded.

    Args:
        clip: The clip.

    Returns:
        The time in its manifest's `time` column, or without one in its name, or else when the file was last written.
    """
    if found := _year_first(clip.time or clip.path.name):
        return found
    if clip.time is None:
        return datetime.fromtimestamp(clip.path.stat().st_mtime)
    is_readable = _YEAR_LAST.search(clip.time) and _parse(clip.time, False)
    cause = "does not show whether the day or the month comes first" if is_readable else "is no date that asd can read"
    raise AsdError(f"{clip.path}: its time '{clip.time}' in the manifest {cause}; write it as 2026-03-13 10:00")


def _year_first(text: str) -> datetime | None:
    with contextlib.suppress(ValueError):
        if match := _YEAR_FIRST.search(text):
            return datetime(*(int(part or 0) for part in match.groups()))  # type: ignore[arg-type]
    return None


def _parse(text: str, day_first: bool) -> datetime | None:
    """A text that lacks part of the date gives another result with another default."""
    from dateutil import parser  # most commands read no times

    text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), re.sub(r"(?i)\s*(Uhr|uur|hrs)\s*$", "", text))
    with contextlib.suppress(ValueError, OverflowError):
        one, other = (parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=day_first) for n in (1, 3))
        if one == other and not re.fullmatch(r"\d{1,7}([.,]\d+)?", text):
            return one.astimezone().replace(tzinfo=None) if one.tzinfo else one
    return _year_first(text)
