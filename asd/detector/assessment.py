"""Measuring a detector on labelled clips, without scoring any clip against itself."""

import logging
from collections.abc import Callable, Iterable, Sequence

from asd.data import Clip, Recording, examine
from asd.detector.decision import SILENT_SCORE
from asd.detector.detector import Detector
from asd.detector.section import SectionDetector, TrainingRecord
from asd.detector.verdict import Verdict
from asd.errors import AsdError, attempt, require_all
from asd.evaluation import Outcome

log = logging.getLogger(__name__)

Scored = tuple[Clip, Verdict]
"""A clip with its verdict."""


def held_out_results(
    detector: Detector,
    clips: Sequence[Clip],
    machine: str | None = None,
    section: str | None = None,
    score: Callable[[list[Clip]], Sequence[Verdict | AsdError]] | None = None,
) -> list[Scored | AsdError]:
    """Score clips, of which some may have been in the training data.

    Such a clip is recognised by its hash. It gets the score that it got while it was held out, or is left out if a
    network was trained on it.

    Args:
        detector: The detector.
        clips: The files.
        machine: The machine of all clips, in place of what their layout says.
        section: The section of all clips, in the same way.
        score: Gives the verdicts of the new clips if they are already known. No note is logged then.

    Returns:
        In the clips' order, each one that is not left out with its verdict, or the reason why it has none.
    """
    records = {
        (unit, digest): r for unit, own in detector.sections.items() for r in own.records for digest in r.digests
    }
    results: dict[int, Verdict | AsdError | None] = {}
    for index, own in enumerate(detector.sections_of(clips, machine, section)):
        if isinstance(own, AsdError):
            results[index] = own
        elif isinstance(recording := attempt(examine, clips[index], own.audio.channel), AsdError):
            results[index] = recording
        elif record := records.get((own.unit, recording.digest)):
            results[index] = _stored_verdict(own, record, recording)
    stored, dropped = (sum(isinstance(result, kind) for result in results.values()) for kind in (Verdict, type(None)))
    if stored and not score:
        log.warning("%d clips were in the training data; their stored held-out scores are used.", stored)
    if dropped and not score:
        log.warning("%d clips are left out, because a network was trained on them.", dropped)
    new = {index: clip for index, clip in enumerate(clips) if index not in results}
    verdicts = score([*new.values()]) if score else detector.score_clips([*new.values()], machine, section)
    results.update(zip(new, verdicts, strict=True))
    return [
        r if isinstance(r, AsdError) else (clips[index], r) for index, r in sorted(results.items()) if r is not None
    ]


def held_out_verdicts(
    detector: Detector, clips: Sequence[Clip], machine: str | None = None, section: str | None = None
) -> list[Scored]:
    """Do as `held_out_results`, but raise one error if any file is bad.

    Args:
        detector: The detector.
        clips: The files.
        machine: The machine of all clips, in place of what their layout says.
        section: The section of all clips, in the same way.

    Returns:
        Each clip that is not left out, with its verdict.
    """
    return require_all(held_out_results(detector, clips, machine, section))


def comparable_score(detector: Detector, verdict: Verdict) -> float:
    """Put recordings of all lengths on one scale, so that they can be ranked together.

    Args:
        detector: The detector that gave the verdict.
        verdict: Any verdict.

    Returns:
        The score, less the amount by which an unusual length raised its threshold.
    """
    return verdict.score - (verdict.threshold - detector.profile(verdict.machine, verdict.section).threshold_for())


def outcomes(detector: Detector, scored: Iterable[Scored]) -> list[Outcome]:
    """Pair verdicts with the clips' labels.

    Args:
        detector: The detector that gave the verdicts.
        scored: Clips with their verdicts. Those without a label are passed over.

    Returns:
        What `asd.evaluation.evaluate` takes.
    """
    return [
        Outcome(
            verdict.machine,
            verdict.section,
            clip.domain,
            clip.label == "anomaly",
            comparable_score(detector, verdict),
            verdict.anomalous,
            clip.year,
        )
        for clip, verdict in scored
        if clip.label
    ]


def _stored_verdict(section: SectionDetector, record: TrainingRecord, recording: Recording) -> Verdict | None:
    if section.in_sample or not record.scores:
        return None
    windows = [[score, -SILENT_SCORE, 0.0] for score in record.scores]
    return section.verdict(windows, 0.0, recording.seconds if len(windows) == 1 else section.audio.window)
