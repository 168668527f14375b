"""Inspecting a score: the networks' embeddings and each member's contribution."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from asd.audio import Input
from asd.data import Clip
from asd.detector.detector import Detector
from asd.detector.fusion import NetworkOutputs
from asd.detector.prediction import Prediction, predict
from asd.detector.section import SectionDetector
from asd.detector.verdict import Verdict
from asd.errors import AsdError, require_all
from asd.files import replacing


@torch.no_grad()
def scores_of(section: SectionDetector, outputs: NetworkOutputs) -> dict[str, float]:
    """Give the score of each member of the last fusion, as that fusion receives it.

    Args:
        section: The section's detector.
        outputs: The networks' outputs for one window.

    Returns:
        The scores by the member's name.
    """
    scores = section.tree.member_scores(outputs)
    subset = _lowest(section.tree.combine(scores))[0]
    pairs = zip(section.tree.members, scores, strict=True)
    return {member.name: float(own[0, min(subset, own.shape[1] - 1)].mean()) for member, own in pairs}


@torch.no_grad()
def deciding_subset(section: SectionDetector, outputs: NetworkOutputs) -> tuple[int, float]:
    """Find the subset that gives the lasting score.

    Args:
        section: The section's detector.
        outputs: The networks' outputs for one window.

    Returns:
        Its index and its score. The index is 0, which is the whole window, only if there are no subsets.
    """
    return _lowest(section.tree(outputs))


@torch.no_grad()
def shares_of(section: SectionDetector, outputs: NetworkOutputs, subset: int) -> dict[str, float]:
    """Give each member's share in a score: its weight under a soft maximum, or its part of what raises a mean.

    Args:
        section: The section's detector.
        outputs: The networks' outputs for one window.
        subset: The subset whose score is meant. 0 is the whole window.

    Returns:
        The shares by the member's name. They add up to 1.
    """
    fusion = section.tree
    terms = fusion.terms(fusion.member_scores(outputs))[0, subset]
    parts = terms.softmax(0) if fusion.method == "soft_max" or terms.max() <= 0 else terms.clamp(min=0)
    return {member.name: float(part / parts.sum()) for member, part in zip(fusion.members, parts, strict=True)}


def member_scores(section: SectionDetector, source: Input) -> dict[str, float]:
    """Score a recording by each member of the last fusion.

    Args:
        section: What `Detector.profile` gave.
        source: What `asd.audio.open_file` gave.

    Returns:
        The scores of the recording's worst window, by the member's name.
    """
    return scores_of(section, predict(section, source).outputs)


def score_by_member(detector: Detector, clips: Sequence[Clip]) -> list[tuple[Verdict, dict[str, float]] | AsdError]:
    """Score many files in batches, and keep what each member of the last fusion gave.

    Args:
        detector: The detector.
        clips: The files.

    Returns:
        For each clip in order, its verdict and the members' scores by name, or the reason why it has none.
    """
    results = {
        index: own
        if isinstance(own, AsdError)
        else (own.verdict, scores_of(detector.profile(clip=clips[index]), own.outputs))
        for index, own in detector.predict_clips(clips)
    }
    return [results[index] for index in range(len(clips))]


def write_embeddings(
    path: Path, detector: Detector, clips: Sequence[Clip], machine: str | None = None, section: str | None = None
) -> None:
    """Write one row per clip under `MACHINE/SECTION/`: `path`, `score`, `scores/MEMBER` and `outputs/NETWORK/NAME`.

    Args:
        path: The NumPy archive to write.
        detector: The detector.
        clips: The files.
        machine: The machine of all clips, in place of what their layout says.
        section: The section of all clips, in the same way.
    """
    predictions = detector.predict_clips(clips, machine, section)
    rows = {i: own if isinstance(own, AsdError) else _row(detector, clips[i], own) for i, own in predictions}
    columns = defaultdict(list)
    for row in require_all(rows[index] for index in range(len(clips))):
        for name, value in row.items():
            columns[name].append(value)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **{name: np.array(values) for name, values in columns.items()})


def _row(detector: Detector, clip: Clip, prediction: Prediction) -> dict[str, object]:
    verdict, outputs, _ = prediction
    section = detector.profile(verdict.machine, verdict.section)
    row: dict[str, object] = {"path": str(clip.path), "score": verdict.score}
    row |= {f"scores/{name}": score for name, score in scores_of(section, outputs).items()}
    for network, own in section.whole_window(outputs).items():
        row |= {f"outputs/{network}/{name}": value[0].numpy() for name, value in own.items() if "moment" not in name}
    return {f"{section.unit}/{name}": value for name, value in row.items()}


def _lowest(scores: torch.Tensor) -> tuple[int, float]:
    subset = 1 + int(scores[0, 1:].argmin()) if scores.shape[1] > 1 else 0
    return subset, float(scores[0, subset])
