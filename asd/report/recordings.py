"""The part of a report that needs a detector: recordings scored, measured, plotted and explained."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asd.audio import AudioSettings, open_input
from asd.data import Clip, Unit, examine
from asd.data.times import recording_time
from asd.detector import Detector, Verdict
from asd.detector.assessment import Scored, comparable_score, held_out_results, outcomes
from asd.detector.fusion import NetworkOutputs
from asd.detector.prediction import predict
from asd.detector.section import SectionDetector
from asd.errors import AsdError, attempt, require_all
from asd.evaluation import evaluate, plots
from asd.progress import track
from asd.report import pictures
from asd.report.cards import Card, report_card
from asd.report.overview import Summary, summarise
from asd.report.pages import data_url
from asd.report.timeline import URGENCY, Timeline, counts_of

_MOST_MAPPED = 400


@dataclass(frozen=True)
class Findings:
    """What a report says about some recordings."""

    recipe: dict[str, Any]
    counts: str
    """How many there are of each status."""
    left_out: int
    """How many a network was trained on."""
    figures: dict[str, Any] | None
    """The official metrics, if some section has both labels."""
    summaries: list[Summary]
    cards: list[Card]
    problems: list[str]


def findings_of(
    detector: Detector,
    clips: Sequence[Clip],
    machine: str | None,
    section: str | None,
    top: int,
    healthy: Sequence[Clip],
    monitored: Container[Unit],
) -> Findings:
    """Score recordings in one pass, and explain the most urgent ones.

    Args:
        detector: The detector.
        clips: The recordings. Those of the test split or of no split are used, or all if there are none.
        machine: The machine of all clips, in place of what their layout says.
        section: The section of all clips, in the same way.
        top: How many are explained.
        healthy: More files among which a healthy recording is looked for.
        monitored: The sections whose trend is drawn from a history.

    Returns:
        The findings.
    """
    others, clips = [*healthy, *clips], [clip for clip in clips if clip.split in (None, "test")] or clips
    vectors: dict[Clip, np.ndarray] = {}

    def score(new: list[Clip]) -> list[Verdict | AsdError]:
        verdicts: dict[int, Verdict | AsdError] = {}
        for index, result in detector.predict_clips(new, machine, section):
            verdicts[index] = result if isinstance(result, AsdError) else result.verdict
            if not isinstance(result, AsdError):
                vectors[new[index]] = _vector(_section(detector, result.verdict), result.outputs)
        return [verdicts[index] for index in range(len(new))]

    detector.select(machine, section)  # refuses an unknown name once, and not for each file
    results = held_out_results(detector, clips, machine, section, score)
    scored = [result for result in results if not isinstance(result, AsdError)]
    problems = [str(result) for result in results if isinstance(result, AsdError)]
    if not scored:
        raise AsdError("\n  ".join(["there is no recording to report on", *problems]))
    by_unit = defaultdict(list)
    for clip, verdict in scored:
        by_unit[Unit(verdict.machine, verdict.section)].append((clip, verdict))
    measurable = [pair for own in by_unit.values() if _has_both_classes(own) for pair in own]

    def rank(pair: Scored) -> tuple[int, float]:
        verdict = pair[1]
        return URGENCY.index(verdict.status), (verdict.threshold - verdict.score) / _section(
            detector, verdict
        ).scale.spread

    return Findings(
        detector.recipe,
        counts_of(_statuses(scored), "recordings"),
        len(clips) - len(results),
        evaluate(outcomes(detector, measurable)) if measurable else None,
        [
            _summary(detector, own, vectors, unit in monitored)
            for unit, own in track(sorted(by_unit.items()), "Drawing")
        ],
        [report_card(_section(detector, pair[1]), *pair, others) for pair in sorted(scored, key=rank)[:top]],
        problems,
    )


def _section(detector: Detector, verdict: Verdict) -> SectionDetector:
    return detector.sections[Unit(verdict.machine, verdict.section)]


def _statuses(scored: Sequence[Scored]) -> np.ndarray:
    return np.array([URGENCY.index(verdict.status) for _, verdict in scored])


def _has_both_classes(scored: Sequence[Scored]) -> bool:
    return {"normal", "anomaly"} <= {clip.label for clip, _ in scored}


def _summary(detector: Detector, scored: Sequence[Scored], vectors: dict[Clip, np.ndarray], monitored: bool) -> Summary:
    section, labelled = _section(detector, scored[0][1]), _has_both_classes(scored)
    threshold, kinds = section.threshold_for(), [clip.label or "unlabelled" for clip, _ in scored]
    ceiling = section.scale.centre + 1.2 * section.scale.reach  # where a dropout's score is drawn
    scores = [min(comparable_score(detector, verdict), ceiling) for _, verdict in scored]
    timeline, has_times = _timeline(section, scored, np.array(scores) - threshold)
    summary = summarise(section.unit, timeline, has_times, drawn=not monitored)

    trained = [] if "normal" in kinds else [score for record in section.records for score in record.scores]
    title = "Scores" + ", adjusted for each recording's length" * any(v.threshold != threshold for _, v in scored)
    figures = {"Scores": plots.score_histogram(scores + trained, kinds + ["training"] * len(trained), threshold, title)}
    if labelled:
        figures["ROC curves"] = plots.roc_curves(outcomes(detector, scored))
    if len(scored) > 2:
        step = -(-len(scored) // _MOST_MAPPED)
        mapped = [
            vectors[clip] if clip in vectors else _vector(section, predict(section, open_input(clip.path)).outputs)
            for clip, _ in scored[::step]
        ]
        figures["Embedding map"] = plots.embedding_map(np.stack(mapped), kinds[::step])
    summary.images |= {name: data_url("image/png", pictures.png(figure)) for name, figure in figures.items()}
    return summary


def _timeline(section: SectionDetector, scored: Sequence[Scored], excess: np.ndarray) -> tuple[Timeline, bool]:
    """Also tell whether the times can be those of recording. Copied files follow each other faster than they play."""
    moments = [attempt(recording_time, clip) for clip, _ in scored]
    if _has_both_classes(scored) and any(isinstance(own, AsdError) for own in moments):  # the metrics need no times
        times = np.zeros(len(scored))
    else:
        times = np.array([moment.timestamp() for moment in require_all(moments)])
    is_audio = isinstance(section.audio, AudioSettings)
    seconds = [examine(clip, section.audio.channel).seconds if is_audio else 1.0 for clip, _ in scored]
    statuses, order = _statuses(scored), times.argsort(kind="stable")
    has_times = len(scored) > 1 and np.ptp(times) >= 0.4 * (sum(seconds) - max(seconds))
    return Timeline(times[order], excess[order], statuses[order]), bool(has_times)


def _vector(section: SectionDetector, outputs: NetworkOutputs) -> np.ndarray:
    """Give the first network's embedding, or else all its views, each divided by the square root of its size."""
    own = next(iter(section.whole_window(outputs).values()))
    parts = [own["embedding"]] if "embedding" in own else [part for name, part in own.items() if "moment" not in name]
    return np.concatenate([part.flatten().numpy() / np.float32(part.numel() ** 0.5) for part in parts])
