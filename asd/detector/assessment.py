"""A detector's verdicts on labelled clips, with none taken from a clip that it has already heard."""

import logging
from collections.abc import Callable, Sequence

from asd.audio import open_file
from asd.clips import Clip
from asd.detector.detector import Detector
from asd.detector.profile import Known
from asd.detector.verdict import Verdict
from asd.errors import AsdError
from asd.evaluation import Outcome
from asd.recordings import examine
from asd.recordings.survey import refuse

log = logging.getLogger(__name__)


def honest_verdicts(
    detector: Detector,
    clips: Sequence[Clip],
    machine: str | None = None,
    section: str | None = None,
    on_problems: Callable[[list[str]], None] = refuse,
) -> list[tuple[Clip, Verdict]]:
    """A training clip gets its stored held-out score, or is left out if a network was trained on it."""
    heard: dict[tuple[object, str], Known] = {
        (unit, digest): known
        for unit, profile in detector.profiles.items()
        for known in profile.known
        for digest in known.digests
    }
    verdicts: dict[int, Verdict | None] = {}
    problems, stored = [], 0
    for index, profile in detector.visit(clips, machine, section):
        try:
            if isinstance(profile, AsdError):
                raise profile
            recording = examine(clips[index], profile.hearing.channel)
            known = heard.get((profile.unit, recording.digest))
            stored += known is not None
            verdicts[index] = (
                profile.held_out(known, recording.seconds) if known else profile.judge(open_file(clips[index].path))
            )
        except AsdError as error:
            problems.append(str(error))
    on_problems(problems)
    dropped = sum(verdict is None for verdict in verdicts.values())
    if stored > dropped:
        log.warning("%d clips were in the training data; their stored held-out scores are used.", stored - dropped)
    if dropped:
        log.warning("%d clips are left out, because a network was trained on them.", dropped)
    return [(clips[index], verdict) for index, verdict in sorted(verdicts.items()) if verdict]


def comparable_score(detector: Detector, verdict: Verdict) -> float:
    """The score, moved by what an unusual length moved its threshold, so that all recordings rank together."""
    return verdict.score - (verdict.threshold - detector.profile(verdict.machine, verdict.section).threshold_for())


def outcomes(detector: Detector, verdicts: Sequence[tuple[Clip, Verdict]]) -> list[Outcome]:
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
        for clip, verdict in verdicts
        if clip.label
    ]


def testable(clips: Sequence[Clip]) -> list[Clip]:
    chosen = [clip for clip in clips if clip.testable]
    if not chosen:
        raise AsdError("no labelled test clips: evaluation needs normal/ and abnormal/, DCASE names or a label column")
    return chosen
