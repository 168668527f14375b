"""A mark on a recording, and the sentence that tells a technician about the marks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from asd.detector.verdict import Verdict

Kind = Literal[
    "spectrum", "peaks", "strikes", "fluctuation", "modulation", "timing",
    "tone", "new tone", "moved tone", "impacts", "pulsing", "burst", "level", "pause", "features",
]  # fmt: skip

_CLEAR_DB = 1.0  # a smaller change is not given a direction
_TOLD = 2  # findings
_MOMENT = 0.2  # seconds


@dataclass(frozen=True)
class Region:
    """A span in seconds and a band in Hz that raised the score. For features they are frames and rows."""

    start: float
    end: float
    low: float
    high: float
    decibels: float
    """How much louder than healthy it is, in what `kind` measures. It is negative if quieter."""
    kind: Kind
    hertz: tuple[float, ...] = ()
    """A tone's frequency, a moved tone's healthy and present one, or the rate of impacts or pulsing."""
    is_new: bool = True
    """For impacts or pulsing, whether healthy sound has none near that rate. Otherwise its own are weaker."""

    @property
    def is_less(self) -> bool:
        """Whether there is less here than in healthy sound, and not something new."""
        least = 0 if self.kind == "features" else _CLEAR_DB
        return self.decibels < -least and self.kind not in ("impacts", "pulsing", "modulation", "timing")

    def within(self, start: float, end: float) -> "Region":
        """Count the times from the start of the recording, and not of the window.

        Args:
            start: Where the window starts in the recording.
            end: Where it ends.

        Returns:
            The moved region.
        """
        numbers = start + self.start, min(start + self.end, end), self.low, self.high, self.decibels
        first, last, low, high, decibels = map(float, numbers)
        return replace(self, start=first, end=last, low=low, high=high, decibels=decibels)


def words(region: Region, *alike: Region) -> str:
    """Say what differs in a region.

    Args:
        region: The region.
        *alike: Other bands in which the same is heard.

    Returns:
        A phrase such as `new impacts at 5 to 8 kHz, about 12 a second`.
    """
    band, is_up = _bands(sorted((own.low, own.high) for own in (region, *alike))), region.decibels > 0
    change, hertz = f"{abs(region.decibels):.0f} dB {'louder' if is_up else 'quieter'}", region.hertz
    when = f"from {region.start:.1f} to {region.end:.1f} s"
    novelty = "new" if all(own.is_new for own in (region, *alike)) else "stronger"
    match region.kind:
        case "features":
            first, last = int(region.low), int(region.high) - 1
            rows = f"rows {first} to {last}" if last > first else f"row {first}"
            return f"{'higher' if is_up else 'lower'} values in {rows}, by {abs(region.decibels):.2g} on average"
        case "level":
            return f"the whole sound is {change} than the nearest healthy recording"
        case "pause":
            return f"a missing or late strike, with a pause {when}"
        case "impacts":
            return f"{novelty} impacts {band}, about {_rounded(hertz[0], 2)} a second"
        case "pulsing":
            return f"a {novelty} pulsing {band}, about {_rounded(hertz[0], 2)} times a second"
        case "new tone":
            return f"a new tone at {_frequency(hertz[0])}, {change} than the healthy sound there"
        case "moved tone":
            return f"a tone has moved from about {_frequency(hertz[0])} to {_frequency(hertz[1])}"
        case "tone":
            return f"the tone at {_frequency(hertz[0])} is {change}"
        case "burst":
            when = when if region.end - region.start > _MOMENT else f"at {(region.start + region.end) / 2:.1f} s"
            return f"a short sound {band}, {when}"
        case "modulation":
            return f"a different rhythm {band}"
        case "timing":
            return f"irregular strikes {band}"
        case _ if abs(region.decibels) < _CLEAR_DB:
            return f"a different sound {band}, neither louder nor quieter"
        case "fluctuation":
            return f"a {'rougher' if is_up else 'steadier'} sound {band}"
        case "spectrum":
            return f"the sound {band} is {change}"
    return f"the {'strikes' if region.kind == 'strikes' else 'loudest moments'} {band} are {change}"


def sentence(verdict: Verdict, regions: Sequence[Region], explained: float) -> str:
    """Say what is wrong.

    Args:
        verdict: The recording's verdict.
        regions: Its marks, the strongest first.
        explained: The share of the score's rise that they account for.

    Returns:
        A sentence about the two strongest findings, or about the status if there are none.
    """
    if verdict.status == "normal":
        return "Nothing differs enough from healthy sound to raise an alarm."
    if verdict.status == "dead microphone":
        return "The signal drops out or is almost silent. Check the microphone and its cable."
    groups: list[list[Region]] = []
    for region in regions:
        if (group := next((own for own in groups if _is_alike(own[0], region)), None)) is None:
            groups.append(group := [])
        group.append(region)
    told = "; ".join(words(*group) for group in groups[:_TOLD])
    if more := len(groups[_TOLD:]):
        told += f"; {more} smaller {'changes' if more > 1 else 'change'}"
    if verdict.status == "stopped":
        return f"The machine seems to have stopped: {told or 'it is much quieter than in any healthy recording'}."
    if verdict.status == "interference":
        return f"Passing interference: {told or f'a sound between {verdict.start:.1f} and {verdict.end:.1f} s'}."
    if not regions:
        return "It differs from healthy recordings, but the score could not be traced to any band."
    return f"{told[0].upper()}{told[1:]}." + " That is only part of what raised the score." * (explained < 0.5)


def _is_alike(one: Region, other: Region) -> bool:
    """Tell whether two bands hold the same event, so that they are told together."""
    if {one.kind, other.kind} <= {"impacts", "pulsing"}:
        return abs(one.hertz[0] / other.hertz[0] - 1) < 0.05
    if one.kind == other.kind == "burst":
        return max(abs(one.start - other.start), abs(one.end - other.end)) < _MOMENT
    if one.kind != other.kind or one.hertz or one.kind == "features":
        return False
    return one.kind == "modulation" or (one.is_less == other.is_less and abs(one.decibels - other.decibels) < 2)


def _bands(bands: Sequence[tuple[float, float]]) -> str:
    if len(bands) > 2:
        return f"in {len(bands)} bands from {_band(bands[0][0], bands[-1][1])}"
    return "at " + " and ".join(_band(*band) for band in bands)


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def _frequency(hertz: float) -> str:
    return f"{hertz:.0f} Hz" if hertz < 999.5 else f"{_rounded(hertz / 1000, 3)} kHz"


def _band(low: float, high: float) -> str:
    digits = 2 if high > 1.15 * low else 3
    first, last = (float(_rounded(hertz, digits)) for hertz in (low, high))
    if first < 1000 <= last:
        return f"{first:g} Hz to {last / 1000:g} kHz"
    return f"{first:g} to {last:g} Hz" if last < 1000 else f"{first / 1000:g} to {last / 1000:g} kHz"
