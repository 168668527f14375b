"""Why a recording got its score: the members and bands that gave it, and a sentence about them."""

from dataclasses import dataclass, replace

import numpy as np
import soxr
import torch

from asd.audio import Features, Input, Source
from asd.detector import Verdict
from asd.detector.decision import PASSING
from asd.detector.inference import extract
from asd.detector.inspection import deciding_subset, shares_of
from asd.detector.prediction import Prediction, predict
from asd.detector.section import SectionDetector
from asd.report.description import Describer
from asd.report.healthy import Healthy, nearest_healthy
from asd.report.layouts import cell_edges
from asd.report.marks import Marks, find_marks
from asd.report.masking import MaskedWindow
from asd.report.regions import Region, sentence
from asd.report.repairs import AudioRepair, healthy_array
from asd.report.runs import runs


@dataclass(frozen=True)
class Explanation:
    """A recording's verdict, and what raised the score of the window that decided it."""

    verdict: Verdict
    start: float
    """Where that window starts in the recording, in seconds."""
    end: float
    levels: np.ndarray
    """Its spectrogram in dB against its own level, or its features, of shape (bins, frames)."""
    normal_levels: np.ndarray | None
    """The same for the nearest healthy window, on the same scale. Not every detector of features keeps one."""
    healthy: Healthy | None
    """That window, or None for features."""
    frequencies: np.ndarray | None
    """The centre of each bin in Hz, or None for features."""
    regions: list[Region]
    """What raised the score, the strongest first. A normal recording has none, and neither has a dropout."""
    explained: float
    """The share of the score's rise above the usual healthy score that goes when the regions are masked."""
    shares: dict[str, float]
    """Each member's share in the score. They add up to 1."""
    recurs: bool = False
    """Whether no window is anomalous by itself, and the recording is flagged because short sounds recur."""

    @property
    def sentence(self) -> str:
        """What is wrong, such as `New impacts at 5 to 8 kHz, about 12 a second.`"""
        told = sentence(self.verdict, self.regions, self.explained)
        return told + " Short sounds keep recurring, so they count as a fault." * self.recurs


def explain(section: SectionDetector, source: Input) -> Explanation:
    """Score a recording, and trace the score of the window that decided its verdict to bands.

    Args:
        section: The detector of its machine and section.
        source: The recording, or its features.

    Returns:
        The verdict, the spectrograms, and the regions that raised the score.
    """
    prediction = predict(section, source)
    if isinstance(source, Features):
        return _of_features(section, source.values, prediction)
    return _of_audio(section, source, prediction)


def _of_audio(section: SectionDetector, source: Source, prediction: Prediction) -> Explanation:
    subset, lasting = deciding_subset(section, prediction.outputs)
    seconds, status = prediction.window[1] - prediction.window[0], prediction.verdict.status
    if recurs := bool(subset) and status == "anomalous" and lasting <= section.threshold_for(seconds):
        prediction = _worst_event(section, source, prediction)
    subset = 0 if recurs or status == "interference" else subset  # a passing sound shows only in the whole window
    (verdict, outputs, (start, end)), maker = prediction, section.spectrogram
    span = round(start * maker.rate), round((end - start) * maker.rate)
    (samples,) = section.audio_settings.stretches(source, [span], maker.rate)
    edges = cell_edges(section.sample_rate)
    window, healthy = MaskedWindow(section, outputs, subset, edges), nearest_healthy(section, samples)
    window.repair = sound = AudioRepair(section, samples, healthy, edges)
    if not window.level_change:  # no scorer reads the level, so only the spectrograms tell it
        window.gain = sound.level_change - sound.offset
    marks, explained = _marks(window, prediction)
    describer = Describer(window, sound, marks)
    regions = _narrowed(describer, [describer.region(part) for part in marks.parts], prediction)
    regions = [own.within(start, end) for own in regions]
    normal, shares = healthy.levels - sound.level_change, shares_of(section, outputs, subset)
    return Explanation(
        verdict, start, end, sound.levels, normal, healthy, maker.frequencies, regions, explained, shares, recurs
    )


def _of_features(section: SectionDetector, values: np.ndarray, prediction: Prediction) -> Explanation:
    verdict, outputs, (start, end) = prediction
    window, regions = MaskedWindow(section, outputs, 0, np.arange(len(values) + 1)), []
    normal = healthy_array(values, window.views[0]) if window.views else None
    if normal is not None:
        window.repair = lambda mask: torch.tensor(np.where(mask.cells[:, None], normal, values))[None]
    marks, explained = _marks(window, prediction)
    for part in marks.parts:
        (rows,) = runs(part.cells)
        regions.append(Region(start, end, rows.start, rows.stop, float((values - normal)[rows].mean()), "features"))
    return Explanation(
        verdict, start, end, values, normal, None, None, regions, explained, shares_of(section, outputs, 0)
    )


def _worst_event(section: SectionDetector, source: Source, prediction: Prediction) -> Prediction:
    """Find the window with the highest passing score, in a recording that is flagged because short sounds recur."""
    rate, highest = section.sample_rate, -np.inf
    for start, samples in section.audio.windows(source, rate):
        scores, outputs = section.score_windows(torch.tensor(samples)[None])
        if (passing := float(scores[0, PASSING])) > highest:
            highest, prediction = passing, Prediction(prediction.verdict, outputs, (start, start + len(samples) / rate))
    return prediction


def _lines(window: MaskedWindow, prediction: Prediction) -> tuple[float, float]:
    """Give the usual healthy score and the threshold, for the window's length and subset."""
    section, (start, end) = window.section, prediction.window
    passing, threshold = section.decision.passing, section.threshold_for(end - start)
    shift = passing.usual - section.threshold.usual if passing and window.subset == 0 else 0.0
    return section.scale.centre + threshold - section.threshold_for(), threshold + shift


def _marks(window: MaskedWindow, prediction: Prediction) -> tuple[Marks, float]:
    (usual, threshold), score = _lines(window, prediction), window.score(window.none)
    if prediction.verdict.status == "stopped":  # the level alone decides that
        level = replace(window.none, level=True)
        marks = Marks(level, [level], window.score(level))
    elif prediction.verdict.status in ("anomalous", "interference") and score > usual:
        marks = find_marks(window, usual, threshold)
    else:
        marks = Marks(window.none, [], score)
    return marks, float(np.clip((score - marks.score) / max(score - usual, 1e-12), 0, 1))


def _narrowed(describer: Describer, regions: list[Region], prediction: Prediction) -> list[Region]:
    """Limit regions to a short stretch, but only where the score falls without that stretch."""
    (verdict, _, (start, _)), window = prediction, describer.window
    bursts = [describer.burst(region) for region in regions]
    if verdict.status == "interference":  # leaving out the verdict's span has lowered the score already
        first, last = verdict.start - start, verdict.end - start
        return [
            own if own and own.start < last and first < own.end else replace(region, start=first, end=last)
            for region, own in zip(regions, bursts, strict=True)
        ]
    if not (found := [own for own in bursts if own]):
        return regions
    samples, rate = describer.sound.samples, describer.maker.rate
    first, last = min(own.start for own in found), max(own.end for own in found)
    rest = np.delete(samples, slice(max(round((first - 0.05) * rate), 0), round((last + 0.05) * rate)))
    if len(rest) < 0.4 * len(samples):
        return regions
    section, batch = window.section, torch.tensor(soxr.resample(rest, rate, window.section.sample_rate))[None]
    with torch.no_grad():
        without = float(section.tree(extract(section.networks, batch, section.device))[0, window.subset])
    if without > (_lines(window, prediction)[0] + window.score(window.none)) / 2:
        return regions
    return [own or region for region, own in zip(regions, bursts, strict=True)]
