"""A scorer must read something that was trained, and that can vary."""

from collections.abc import Collection, Sequence

from asd.data import Unit
from asd.errors import AsdError, UnsuitableDataError
from asd.parts import Description, rebuild
from asd.scorers import LogOdds
from asd.training.labels import own_classes


def check_scorer(description: Description, outputs: Collection[str], classes: Sequence[str], unit: Unit) -> None:
    """Refuse a scorer that would give noise or a constant.

    Args:
        description: The scorer.
        outputs: The names of the network's outputs. A network has only the heads that its objectives train.
        classes: The network's classes.
        unit: The machine and section that is to be scored.
    """
    scorer = rebuild(description)
    name, advice = type(scorer).__name__, "score by a distance, such as asd.scorers.Cosine"
    if missing := [output for output in scorer.reads if output not in outputs]:
        raise AsdError(f"{name} reads '{missing[0]}', which none of this network's objectives trains; {advice}")
    if isinstance(scorer, LogOdds) and len(own_classes(classes, unit)) in (0, len(classes)):
        raise UnsuitableDataError(
            f"{name} needs a class for {unit} and a class for something else, and this network has "
            f"{', '.join(classes[:4])}{', ...' * (len(classes) > 4)}; {advice}"
        )
