"""One self-contained page about a detector and some recordings."""

import base64
import contextlib
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import soundfile
from matplotlib.figure import Figure

from asd.audio import cut, open_file
from asd.clips import Clip
from asd.detector import Detector, Verdict
from asd.detector.assessment import comparable_score, honest_verdicts, outcomes
from asd.detector.profile import SILENT_SCORE, Profile
from asd.errors import AsdError
from asd.evaluation import evaluate, plots
from asd.evaluation.metrics import FIGURES
from asd.progress import track
from asd.report import pictures
from asd.report.explanation import explain
from asd.report.pages import render

_MOST_MAPPED = 400
_TIME = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:[T_ -]?(\d\d)[:.-]?(\d\d)(?:[:.-]?(\d\d))?)?(?!\d)")

Judged = Sequence[tuple[Clip, Verdict]]


def report(
    detector: Detector, clips: Sequence[Clip], machine: str | None = None, section: str | None = None, top: int = 8
) -> tuple[str, list[str]]:
    """The page, and the files that could not be judged. Training clips are shown with their held-out scores."""
    problems: list[str] = []
    clips = [clip for clip in clips if clip.split in (None, "test")] or clips
    judged = honest_verdicts(detector, clips, machine, section, problems.extend)
    if not judged:
        raise AsdError("\n  ".join(["there is no recording to report on", *problems]))
    by_unit = defaultdict(list)
    for clip, verdict in judged:
        by_unit[verdict.machine, verdict.section].append((clip, verdict))
    measurable = [pair for own in by_unit.values() if _has_both_classes(own) for pair in own]

    def excess(pair: tuple[Clip, Verdict]) -> float:
        return (pair[1].score - pair[1].threshold) / detector.profile(pair[1].machine, pair[1].section).scale.spread

    page = render(
        "report.html",
        recipe=detector.recipe,
        count=len(judged),
        flagged=sum(verdict.anomalous for _, verdict in judged),
        left_out=len(clips) - len(judged) - len(problems),
        figures=evaluate(outcomes(detector, measurable)) if measurable else None,
        names=FIGURES,
        units=[
            _unit(detector, detector.profile(*unit), own) for unit, own in track(sorted(by_unit.items()), "Drawing")
        ],
        suspicious=[_suspicious(detector, *pair) for pair in sorted(judged, key=excess, reverse=True)[:top]],
        problems=problems,
    )
    return page, problems


def recording_time(clip: Clip) -> datetime:
    """From a manifest's `time` column or a date in the name, or else when the file was last written."""
    if match := _TIME.search(clip.attributes.get("time", clip.path.name)):
        with contextlib.suppress(ValueError):
            return datetime(*(int(part or 0) for part in match.groups()))  # type: ignore[arg-type]
    return datetime.fromtimestamp(clip.path.stat().st_mtime)


def _has_both_classes(judged: Judged) -> bool:
    return {"normal", "anomaly"} <= {clip.label for clip, _ in judged}


def _unit(detector: Detector, profile: Profile, judged: Judged) -> dict[str, Any]:
    threshold, kinds = profile.threshold_for(), [clip.label or "unlabelled" for clip, _ in judged]
    ceiling = profile.scale.centre + 1.2 * profile.scale.reach  # where a dropout's score is drawn
    scores = [min(comparable_score(detector, verdict), ceiling) for _, verdict in judged]
    labelled = _has_both_classes(judged)
    trained = [] if "normal" in kinds else [score for known in profile.known for score in known.scores]
    figures = {"Scores": plots.score_histogram(scores + trained, kinds + ["training"] * len(trained), threshold)}
    if labelled:
        figures["ROC curves"] = plots.roc_curves(outcomes(detector, judged))
    else:
        figures["Trend"] = pictures.trend([recording_time(clip) for clip, _ in judged], scores, kinds, threshold)
    if len(judged) > 2:
        step = -(-len(judged) // _MOST_MAPPED)
        vectors = [_vector(profile, clip) for clip, _ in judged[::step]]
        figures["Embedding map"] = plots.embedding_map(np.stack(vectors), kinds[::step])
    flagged = sum(verdict.anomalous for _, verdict in judged)
    images = {name: _image(figure) for name, figure in figures.items()}
    return {"name": str(profile.unit), "count": len(judged), "flagged": flagged, "images": images}


def _vector(profile: Profile, clip: Clip) -> np.ndarray:
    """The first network's embedding, or else all its views, each with the same weight per value."""
    outputs = next(iter(profile.worst(open_file(clip.path)).heard.values()))
    parts = [outputs["embedding"]] if "embedding" in outputs else list(outputs.values())
    return np.concatenate([part.flatten().numpy() / np.sqrt(part.numel()) for part in parts])


def _suspicious(detector: Detector, clip: Clip, verdict: Verdict) -> dict[str, Any]:
    profile, source = detector.profile(verdict.machine, verdict.section), open_file(clip.path)
    explanation = explain(profile, source)
    rate, window = min(source.rate, 48_000), explanation.verdict
    span = round(window.start * rate), round((window.end - window.start) * rate)
    (samples,) = cut(source.blocks(profile.hearing.channel, rate), [span])
    sound = io.BytesIO()
    soundfile.write(sound, 0.7 * samples / max(np.abs(samples).max(), 1e-3), rate, "PCM_16", format="WAV")
    is_new = window.score == verdict.score  # a training clip would only be shown beside itself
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
