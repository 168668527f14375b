"""Synthetic machines written in the DCASE 2022 layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

import numpy as np
import soundfile

from asd.progress import track
from asd.synthetic.faults import STRENGTHS, Fault
from asd.synthetic.machines import MACHINES, Condition, Machine
from asd.synthetic.microphones import two_microphones


@dataclass(frozen=True)
class Size:
    """How much to generate. Counts are per section; `test` counts the normal and the faulty clips each."""

    train: int = 60
    test: int = 20
    sections: int = 2
    seconds: float = 4
    rate: int = 16000


SIZES = {"small": Size(), "medium": Size(200, 40, 2, 10), "full": Size(1000, 100, 3, 10)}


def generate(
    root: Path,
    size: Size = SIZES["small"],
    seed: int = 0,
    machines: Sequence[str] = tuple(MACHINES),
    strengths: Sequence[str] = STRENGTHS,
    microphones: int = 1,
) -> Path:
    """Write a synthetic data set as `ROOT/MACHINE/SPLIT/*.wav`, where the split is `train` or `test`.

    Args:
        root: The data set's folder.
        size: How many clips to make, and their length and rate.
        seed: Decides the machines and every clip.
        machines: Any of `tonal`, `impulsive` and `broadband`.
        strengths: Any of `plain` and `faint`. A faulty clip's name gives its `fault` and `strength`.
        microphones: With 2, a noise as loud as the machine is added, and channel 1 is far from the machine, as in 2026.

    Returns:
        `root`.
    """
    for kind, section in product(machines, range(size.sections)):
        machine = Machine(kind, section, seed)
        rng = np.random.default_rng([seed, list(MACHINES).index(kind), section, 1])
        plan = list(_plan(machine, size, strengths, rng))
        for number, (split, domain, condition, fault) in enumerate(track(plan, f"Making {kind}/{section:02d}")):
            name = f"section_{section:02d}_{domain}_{split}_{'anomaly' if fault else 'normal'}_{number:04d}"
            name += f"_speed_{condition.speed}_noise_{condition.background}"
            name += f"_fault_{fault.kind}_strength_{fault.strength}" if fault else ""
            (root / kind / split).mkdir(parents=True, exist_ok=True)
            sound = machine.record(rng, size.seconds, size.rate, condition, fault)
            if microphones == 2:
                noise = Machine("broadband", int(rng.integers(100, 200)), seed).record(rng, size.seconds, size.rate)
                sound = two_microphones(sound, noise * sound.std() / noise.std(), size.rate, section)
            soundfile.write(root / kind / split / f"{name}.wav", np.clip(sound, -1, 1), size.rate, "PCM_16")
    return root


def _plan(
    machine: Machine, size: Size, strengths: Sequence[str], rng: np.random.Generator
) -> Iterator[tuple[str, str, Condition, Fault | None]]:
    """The target domain is a speed and a background of its own, present in at most ten training clips."""

    def condition(domain: str) -> Condition:
        if domain == "target":
            return Condition("top", "shop")
        speed = rng.choice(["mid", "low", "high"], p=[0.6, 0.25, 0.15])
        return Condition(str(speed), str(rng.choice(["hall", "yard"], p=[0.75, 0.25])))

    rare = min(10, size.train // 10)
    for domain in ["source"] * (size.train - rare) + ["target"] * rare:
        yield "train", domain, condition(domain), None
    faults = cycle(Fault(kind, strength) for kind in machine.faults for strength in strengths)
    for domain in ["source"] * (size.test - size.test // 2) + ["target"] * (size.test // 2):
        yield "test", domain, condition(domain), None
        yield "test", domain, condition(domain), next(faults)
