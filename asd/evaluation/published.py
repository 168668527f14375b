"""Published official scores, for the data sets that they were measured on."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from asd.data import Clip

_DEVELOPMENT = ("ToyCar", "ToyTrain", "bearing", "fan", "gearbox", "slider", "valve")
_EVALUATION_2023 = ("ToyDrone", "ToyNscale", "ToyTank", "Vacuum", "bandsaw", "grinder", "shaker")
_EVALUATION_2024 = (
    *("3DPrinter", "AirCompressor", "BrushlessMotor", "HairDryer", "HoveringDrone"),
    *("RoboticArm", "Scanner", "ToothBrush", "ToyCircuit"),
)
_SETS = [
    (
        "DCASE 2022 development",
        product(_DEVELOPMENT, ("00", "01", "02")),
        {"Wang et al., weights tuned on this set": 79.11, "MobileNetV2 baseline": 56.58, "autoencoder baseline": 52.71},
    ),
    ("DCASE 2022 evaluation", product(_DEVELOPMENT, ("03", "04", "05")), {"winner": 70.97, "baseline": 54.02}),
    (
        "DCASE 2023 development",
        product(_DEVELOPMENT, ("00",)),
        {"autoencoder baseline, Mahalanobis": 56.91, "autoencoder baseline, MSE": 55.02},
    ),
    ("DCASE 2023 evaluation", product(_EVALUATION_2023, ("00",)), {"winner": 66.97, "baseline": 61.05}),
    ("DCASE 2024 evaluation", product(_EVALUATION_2024, ("00",)), {"winner": 66.2, "baseline": 56.5}),
]
_BY_UNITS = {frozenset(units): (name, scores) for name, units, scores in _SETS}


def published(training: Sequence[Clip], tested: Sequence[Clip]) -> tuple[str, dict[str, float]] | None:
    """Look up the published scores of a data set. It is recognised by its sections and their numbers of clips.

    Args:
        training: The training clips.
        tested: The test clips.

    Returns:
        The set's name and each system's official score in percent, or None if the clips are not a whole known set.
    """
    tests, trains = Counter(clip.unit for clip in tested), Counter(clip.unit for clip in training)
    found = _BY_UNITS.get(frozenset(tests))
    if not found or any((trains[unit], count) != (1000, 200) for unit, count in tests.items()):
        return None
    if "development" in found[0] and not all(clip.attributes for clip in training):
        return None  # from 2024 the same machines come with some attributes withheld
    return found
