"""One self-contained page about a detector and some recordings."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import soundfile
from matplotlib.figure import Figure

from asd.audio import cut, open_file
from asd.data import Clip, examine
from asd.data.times import recording_time
from asd.detector import Detector, Verdict
from asd.detector.assessment import Scored, comparable_score, held_out_results, outcomes
from asd.detector.decision import SILENT_SCORE
from asd.detector.prediction import predict
from asd.detector.section import SectionDetector
from asd.errors import AsdError
from asd.evaluation import evaluate, plots
from asd.evaluation.metrics import FIGURES
from asd.progress import track
from asd.report import pictures
from asd.report.explanation import explain
from asd.report.pages import render

_MOST_MAPPED = 400


def report(
    detector: Detector, clips: Sequence[Clip], machine: str | None = None, section: str | None = None, top: int = 8
) -> tuple[str, list[str]]:
    """Score recordings, and make an HTML page with metrics, plots and the most anomalous clips.

    Args:
        detector: A detector of audio.
        clips: The recordings. Those of the test split or of no split are used, or all if there are none. A training
            clip is shown with its held-out score.
        machine: The machine of all clips, in place of what their layout says.
        section: The section of all clips, in the same way.
        top: How many clips are shown with their audio and explanation.

    Returns:
        The page, and a message for each file that could not be scored.
    """
    clips = [clip for clip in clips if clip.split in (None, "test")] or clips
    for own in detector.select(machine, section):
        own.preload()  # refuses a detector of features
    results = held_out_results(detector, clips, machine, section)
    scored = [result for result in results if not isinstance(result, AsdError)]
    problems = [str(result) for result in results if isinstance(result, AsdError)]
    if not scored:
        raise AsdError("\n  ".join(["there is no recording to report on", *problems]))
    by_unit = defaultdict(list)
    for clip, verdict in scored:
        by_unit[verdict.machine, verdict.section].append((clip, verdict))
    measurable = [pair for own in by_unit.values() if _has_both_classes(own) for pair in own]

    def excess(pair: tuple[Clip, Verdict]) -> float:
        return (pair[1].score - pair[1].threshold) / detector.profile(pair[1].machine, pair[1].section).scale.spread

    page = render(
        "report.html",
        recipe=detector.recipe,
        count=len(scored),
        flagged=sum(verdict.anomalous for _, verdict in scored),
        left_out=len(clips) - len(scored) - len(problems),
        figures=evaluate(outcomes(detector, measurable)) if measurable else None,
        names=FIGURES,
        units=[
            _unit(detector, detector.profile(*unit), own) for unit, own in track(sorted(by_unit.items()), "Drawing")
        ],
        suspicious=[_suspicious(detector, *pair) for pair in sorted(scored, key=excess, reverse=True)[:top]],
        problems=problems,
    )
    return page, problems


def _has_both_classes(scored: Sequence[Scored]) -> bool:
    return {"normal", "anomaly"} <= {clip.label for clip, _ in scored}


def _unit(detector: Detector, section: SectionDetector, scored: Sequence[Scored]) -> dict[str, Any]:
    threshold, kinds = section.threshold_for(), [clip.label or "unlabelled" for clip, _ in scored]
    ceiling = section.scale.centre + 1.2 * section.scale.reach  # where a dropout's score is drawn
    scores = [min(comparable_score(detector, verdict), ceiling) for _, verdict in scored]
    labelled = _has_both_classes(scored)
    trained = [] if "normal" in kinds else [score for record in section.records for score in record.scores]
    figures = {"Scores": plots.score_histogram(scores + trained, kinds + ["training"] * len(trained), threshold)}
    if labelled:
        figures["ROC curves"] = plots.roc_curves(outcomes(detector, scored))
    else:
        figures["Trend"] = pictures.trend([recording_time(clip) for clip, _ in scored], scores, kinds, threshold)
    if len(scored) > 2:
        step = -(-len(scored) // _MOST_MAPPED)
        vectors = [_vector(section, clip) for clip, _ in scored[::step]]
        figures["Embedding map"] = plots.embedding_map(np.stack(vectors), kinds[::step])
    flagged = sum(verdict.anomalous for _, verdict in scored)
    images = {name: _image(figure) for name, figure in figures.items()}
    return {"name": str(section.unit), "count": len(scored), "flagged": flagged, "images": images}


def _vector(section: SectionDetector, clip: Clip) -> np.ndarray:
    """Give the first network's embedding, or else all its views, each divided by the square root of its size."""
    outputs = next(iter(section.whole_window(predict(section, open_file(clip.path)).outputs).values()))
    parts = [outputs["embedding"]] if "embedding" in outputs else list(outputs.values())
    return np.concatenate([part.flatten().numpy() / np.sqrt(part.numel()) for part in parts])


def _suspicious(detector: Detector, clip: Clip, verdict: Verdict) -> dict[str, Any]:
    section, source = detector.profile(verdict.machine, verdict.section), open_file(clip.path)
    explanation = explain(section, source)
    rate, window = min(source.rate, 48_000), explanation.verdict
    span = round(window.start * rate), round((window.end - window.start) * rate)
    (samples,) = cut(source.blocks(section.audio.channel, rate), [span])
    sound = io.BytesIO()
    soundfile.write(sound, 0.7 * samples / max(np.abs(samples).max(), 1e-3), rate, "PCM_16", format="WAV")
    digest = examine(clip, section.audio.channel).digest
    is_new = all(digest not in r.digests for r in section.records)  # a training clip would be shown beside itself
    return {
        "clip": clip,
        "verdict": verdict,
        "silent": verdict.score >= SILENT_SCORE,
        "window": window,
        "audio": _data_url("audio/wav", sound.getvalue()),
        "image": _image(pictures.draw(explanation, clip.path.name)) if is_new else None,
    }


def _image(figure: Figure) -> str:
    return _data_url("image/png", pictures.png(figure))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
