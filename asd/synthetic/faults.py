"""The kinds of fault and their sizes."""

from dataclasses import dataclass

import numpy as np

from asd.synthetic.signals import Signal, Synth, gain, resonance, unit

STRENGTHS = ("plain", "faint")

FAULTS: dict[str, tuple[float, float]] = {
    "tone": (-12, -26),  # a new tone, in dB against the machine
    "shift": (0.08, 0.02),  # the share by which the strongest tone moves
    "sidebands": (0.7, 0.25),  # depth of an amplitude modulation at 8 to 30 Hz
    "imbalance": (-3, -15),  # a tone at 20 to 50 Hz, in dB
    "leak": (-8, -20),  # broadband hiss, in dB
    "impacts": (-8, -20),  # 4 to 30 small strikes a second, in dB
    "click": (12, 2),  # one strike of 3 ms, its onset in dB
    "missing": (1.0, 0.5),  # the share of one cycle's strikes that is lost
    "late": (0.35, 0.12),  # the share of a period by which one cycle is late
    "level": (10, 5),  # the whole recording louder or quieter, in dB
}
"""Each kind's plain and faint size."""

CYCLE_FAULTS = ("missing", "late")


@dataclass(frozen=True)
class Fault:
    """A synthetic fault.

    Args:
        kind: One of the keys of `FAULTS`.
        strength: `plain` or `faint`.
    """

    kind: str
    strength: str = "plain"

    @property
    def size(self) -> float:
        """The fault's size, in the unit that its kind has in `FAULTS`."""
        return FAULTS[self.kind][STRENGTHS.index(self.strength)]


def size_of(fault: Fault | None, kind: str) -> float:
    """Look up how large a fault of one kind is.

    Args:
        fault: A clip's fault, or None for a normal clip.
        kind: One of the keys of `FAULTS`.

    Returns:
        The fault's size if it is of this kind, and otherwise 0.
    """
    return fault.size if fault and fault.kind == kind else 0.0


def overlay(sound: Signal, fault: Fault, synth: Synth) -> Signal:
    """Apply a fault that does not depend on the kind of machine.

    Args:
        sound: The machine's samples, with an RMS of about 1.
        fault: The fault. `shift`, `missing`, `late` and `level` change nothing here; `Machine.record` applies them.
        synth: Generates signals of the same length and rate.

    Returns:
        The samples with the fault.
    """
    rng, seconds = synth.rng, synth.samples / synth.rate
    top = 0.4 * synth.rate
    centre = rng.uniform(0.3, 0.9) * top
    match fault.kind:
        case "tone":
            return sound + gain(fault.size) * synth.tone(300 * (top / 300) ** rng.random())
        case "sidebands":
            return sound * unit(1 + fault.size * synth.tone(rng.uniform(8, 30)) / np.sqrt(2))
        case "imbalance":
            return sound + gain(fault.size) * synth.tone(rng.uniform(20, 50))
        case "leak":
            return sound + gain(fault.size) * synth.noise(lambda f: resonance(f, centre, 0.7))
        case "impacts":
            period = 1 / rng.uniform(4, 30)
            times = np.arange(rng.uniform(0, period), seconds, period)
            ring = synth.noise(lambda f: resonance(f, centre, 0.25))
            return sound + gain(fault.size) * unit(synth.strikes(times, rng.uniform(0.7, 1.3, len(times)), 0.003, ring))
        case "click":
            ring = synth.noise(lambda f: resonance(f, centre, 0.8))
            return sound + synth.strikes(rng.uniform(0.1, 0.9, 1) * seconds, np.full(1, gain(fault.size)), 0.003, ring)
    return sound
