"""The trained detector: networks, scorers, fusion and thresholds for each machine and section."""

from typing import TYPE_CHECKING, Any

from asd.detector.verdict import Verdict

if TYPE_CHECKING:
    from asd.detector.detector import Detector

__all__ = ["Detector", "Verdict"]


def __getattr__(name: str) -> Any:
    """Import `Detector` on first use, since it needs torch and an exported model does not."""
    if name != "Detector":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from asd.detector.detector import Detector

    return Detector
