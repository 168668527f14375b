"""Inspecting a score: the networks' embeddings and each member's contribution."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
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
from asd.nn import Outputs

_BATCH = 32


@torch.no_grad()
def scores_of(section: SectionDetector, windows: Sequence[NetworkOutputs]) -> list[dict[str, float]]:
    """Give the score of each member of the last fusion, as that fusion receives it.

    Args:
        section: The section's detector.
        windows: The networks' outputs for each of some windows. They are scored as one batch.

    Returns:
        For each window, the scores by the member's name.
    """
    read = {(leaf.network, name) for leaf in section.tree.leaves() for name in leaf.scorer.reads}
    batch: dict[str, Outputs] = defaultdict(dict)
    for network, name in read:
        batch[network][name] = torch.cat([own[network][name] for own in windows])
    scores = section.tree.member_scores(batch)
    subsets, rows = _lowest(section.tree.combine(scores)), torch.arange(len(windows))
    table = torch.stack([own[rows, subsets.clamp(max=own.shape[1] - 1)].mean(1) for own in scores], 1)
    return [dict(zip((member.name for member in section.tree.members), row, strict=True)) for row in table.tolist()]


@torch.no_grad()
def deciding_subset(section: SectionDetector, outputs: NetworkOutputs) -> tuple[int, float]:
    """Find the subset that gives the lasting score.

    Args:
        section: The section's detector.
        outputs: The networks' outputs for one window.

    Returns:
        Its index and its score. The index is 0, which is the whole window, only if there are no subsets.
    """
    scores = section.tree(outputs)
    subset = int(_lowest(scores))
    return subset, float(scores[0, subset])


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
    return scores_of(section, [predict(section, source).outputs])[0]


def score_by_member(detector: Detector, clips: Sequence[Clip]) -> list[tuple[Verdict, dict[str, float]] | AsdError]:
    """Score many files in batches, and keep what each member of the last fusion gave.

    Args:
        detector: The detector.
        clips: The files.

    Returns:
        For each clip in order, its verdict and the members' scores by name, or the reason why it has none.
    """
    scored = _with_scores(detector, detector.predict_clips(clips))
    results = {index: own if isinstance(own, AsdError) else (own.verdict, scores) for index, own, scores in scored}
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
    rows = {
        index: own if isinstance(own, AsdError) else _row(detector, clips[index], own, scores)
        for index, own, scores in _with_scores(detector, detector.predict_clips(clips, machine, section))
    }
    columns = defaultdict(list)
    for row in require_all(rows[index] for index in range(len(clips))):
        for name, value in row.items():
            columns[name].append(value)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **{name: np.array(values) for name, values in columns.items()})


def _with_scores(
    detector: Detector, predictions: Iterable[tuple[int, Prediction | AsdError]]
) -> Iterator[tuple[int, Prediction | AsdError, dict[str, float]]]:
    """Add the members' scores to predictions, in batches."""
    remaining = iter(predictions)
    while chunk := list(islice(remaining, _BATCH)):
        batches = defaultdict(list)
        for index, own in chunk:
            if isinstance(own, AsdError):
                yield index, own, {}
            else:  # a network's outputs may depend on the window's length
                shapes = tuple(value.shape for outputs in own.outputs.values() for value in outputs.values())
                batches[own.verdict.machine, own.verdict.section, shapes].append((index, own))
        for (machine, section, _), batch in batches.items():
            scores = scores_of(detector.profile(machine, section), [own.outputs for _, own in batch])
            yield from ((index, own, row) for (index, own), row in zip(batch, scores, strict=True))


def _row(detector: Detector, clip: Clip, prediction: Prediction, scores: dict[str, float]) -> dict[str, object]:
    verdict, outputs, _ = prediction
    section = detector.profile(verdict.machine, verdict.section)
    row: dict[str, object] = {"path": str(clip.path), "score": verdict.score}
    row |= {f"scores/{name}": score for name, score in scores.items()}
    for network, own in section.whole_window(outputs).items():
        row |= {f"outputs/{network}/{name}": value[0].numpy() for name, value in own.items() if "moment" not in name}
    return {f"{section.unit}/{name}": value for name, value in row.items()}


def _lowest(scores: torch.Tensor) -> torch.Tensor:
    """Find each window's subset with the lasting score, from scores of shape (batch, subsets, 1)."""
    return 1 + scores[:, 1:, 0].argmin(1) if scores.shape[1] > 1 else torch.zeros(len(scores), dtype=torch.long)
