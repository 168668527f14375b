"""Published official scores, for the data sets that they were measured on."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from asd.data import Clip, Unit
from asd.data.folders import supplemental_folder

_DEVELOPMENT = "ToyCar ToyTrain bearing fan gearbox slider valve"
_TRAINING_CLIPS_2020 = 20119


class _Set(NamedTuple):
    name: str
    units: frozenset[Unit]
    scores: dict[str, float]
    suits: Callable[[Sequence[Clip]], bool] = lambda _: True
    """Tells the training clips from those of another year with the same machines."""


def _units(machines: str, sections: Iterable[int] = (0,)) -> frozenset[Unit]:
    return frozenset(Unit(machine, f"{section:02d}") for machine in machines.split() for section in sections)


def _has_supplements(training: Sequence[Clip]) -> bool:
    return supplemental_folder(training[0]).is_dir()


_DEVELOPMENT_2020 = _Set(
    "DCASE 2020 development",
    _units("ToyCar", (1, 2, 3, 4)) | _units("ToyConveyor", (1, 2, 3)) | _units("fan pump slider valve", (0, 2, 4, 6)),
    {"autoencoder baseline, its repository's example run": 66.66},  # the mean of AUC 73.66 and pAUC 59.67
)
_SETS = [
    _Set(
        "DCASE 2022 development",
        _units(_DEVELOPMENT, (0, 1, 2)),
        {"Wang et al., weights tuned on this set": 79.11, "MobileNetV2 baseline": 56.58, "autoencoder baseline": 52.71},
    ),
    _Set("DCASE 2022 evaluation", _units(_DEVELOPMENT, (3, 4, 5)), {"winner": 70.97, "baseline": 54.02}),
    _Set(
        "DCASE 2023 development",
        _units(_DEVELOPMENT),
        {"autoencoder baseline, Mahalanobis": 56.91, "autoencoder baseline, MSE": 55.02},
        lambda training: all(clip.attributes for clip in training),  # later years withhold some
    ),
    _Set(
        "DCASE 2023 evaluation",
        _units("ToyDrone ToyNscale ToyTank Vacuum bandsaw grinder shaker"),
        {"winner": 66.97, "baseline": 61.05},
    ),
    _Set(
        "DCASE 2024 evaluation",
        _units(
            "3DPrinter AirCompressor BrushlessMotor HairDryer HoveringDrone RoboticArm Scanner ToothBrush ToyCircuit"
        ),
        {"winner": 66.24, "baseline": 56.51},
    ),
    _Set("DCASE 2025 development", _units(_DEVELOPMENT), {"autoencoder baseline, MSE": 56.25}, _has_supplements),
    _Set(
        "DCASE 2025 evaluation",
        _units("AutoTrash BandSealer CoffeeGrinder HomeCamera Polisher ScrewFeeder ToyPet ToyRCCar"),
        {"winner": 61.63, "baseline": 56.5},
    ),
    _Set(
        "DCASE 2026 evaluation",
        _units("BlowerDustCollector Sander SewingMachine ToothBrush ToyDrone"),
        {"winner": 70.24, "baseline": 59.80},
    ),
]


def published(training: Sequence[Clip], tested: Sequence[Clip]) -> tuple[str, dict[str, float]] | None:
    """Look up the published scores of a data set. It is recognised by its sections and their numbers of clips.

    Args:
        training: The training clips.
        tested: The test clips.

    Returns:
        The set's name and each system's official score in percent, or None if the clips are not a whole known set.
    """
    tests, trains = Counter(clip.unit for clip in tested), Counter(clip.unit for clip in training)
    if tests.keys() == _DEVELOPMENT_2020.units and sum(trains[unit] for unit in tests) == _TRAINING_CLIPS_2020:
        return _DEVELOPMENT_2020.name, _DEVELOPMENT_2020.scores
    if any((trains[unit], count) != (1000, 200) for unit, count in tests.items()):
        return None
    return next(((own.name, own.scores) for own in _SETS if tests.keys() == own.units and own.suits(training)), None)
