"""Setting a section's thresholds from its calibration set, and reporting how far they can be trusted."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from asd.audio import AudioSettings
from asd.detector.calibration_set import CalibrationSet
from asd.detector.commissioning import Commissioning, LeftOut
from asd.detector.cross_fitting import CrossFit
from asd.detector.decision import Decision
from asd.detector.fusion import lasting_and_passing
from asd.detector.outliers import in_blocks, screen
from asd.detector.perturbations import PROBE_LEVELS, PROBES, Kind
from asd.detector.scale import Scale
from asd.detector.section import SectionDetector
from asd.detector.threshold import Threshold
from asd.errors import AsdError

_PASSING_RATE = 0.2  # of the false-alarm rate: the share of normal windows that may be called interference
_HARMLESS_RATE = 2  # times the rate: the share of harmless copies that may be flagged


def calibrate(section: SectionDetector) -> None:
    """Leave the outliers out, and fit the scorers, the fusion and the thresholds to the other windows.

    Args:
        section: It gets its `decision`, its `commissioning` and its records' held-out scores.
    """
    collected, rate = section.load_calibration_set(), section.false_alarm_rate
    outliers, lone_takes = screen(section.tree, collected)
    excluded = torch.cat([collected.stopped, outliers])
    left_out = set(excluded.tolist())
    scores = CrossFit(in_blocks(collected, lone_takes), excluded).scores(section.tree)
    if not scores.isfinite().all():
        raise AsdError(f"{section.unit}: the scores of normal clips are not finite; the training diverged")

    lasting, passing = lasting_and_passing(scores)
    sampled, has_subsets = collected.sampled(excluded), scores.shape[1] > 1
    threshold = _threshold(lasting, collected, sampled, rate)
    if has_subsets:
        # Short transients do not affect a lasting score, so its tail is exponential. A rare stretch raises one band's
        # score on the scale of that band's deviation, however small the fused score's deviation is.
        threshold = replace(threshold, tail_shape=0.0, tail_scale=max(threshold.tail_scale, 1.0))
    elif section.tree.standardise and section.tree.method == "soft_max":
        threshold = replace(threshold, tail_scale=max(threshold.tail_scale, 1.0))
    section.decision = Decision(
        section.audio.window,
        Scale.of(lasting[sampled & collected.unchanged]),
        threshold,
        _threshold(passing, collected, sampled, _PASSING_RATE * rate) if has_subsets else None,
        section.quietest_level(left_out),
    )
    _note_scores(section, collected, lasting, passing)

    kept = [window for record in section.records for window in record.windows if window.number not in left_out]
    report = Commissioning.of(
        [w.take for w in kept], int((sampled & collected.unchanged).sum()), rate, section.in_sample
    )
    faintest = _faintest(lasting > threshold.usual, collected, sampled)
    section.commissioning = replace(
        report,
        left_out=_left_out(section, collected.stopped, "the machine was off")
        + _left_out(section, outliers, "unlike the rest"),
        lone_takes=[next(r.name for r in section.records if group in r.groups) for group in lone_takes.tolist()],
        faintest=faintest,
        untested=isinstance(section.audio, AudioSettings) and not faintest,
        known_faults=_known_faults(section, collected),
        not_learned=bool(section.commissioning and section.commissioning.not_learned),
    )


def _threshold(scores: Tensor, collected: CalibrationSet, sampled: Tensor, rate: float) -> Threshold:
    values, domains, shares = scores.double().numpy(), collected.domains.numpy(), collected.shares.numpy()
    held_out, trained, harmless = (
        (sampled & (collected.kinds == kind)).numpy() for kind in (Kind.UNCHANGED, Kind.TRAINED, Kind.HARMLESS)
    )
    threshold = Threshold.fit(values[held_out], domains[held_out], shares[held_out], rate)
    if trained.any():
        rows = held_out | trained
        threshold = threshold.at_least(Threshold.fit(values[rows], domains[rows], shares[rows], rate).usual)
    if harmless.any():
        threshold = threshold.at_least(float(np.quantile(values[harmless], max(1 - _HARMLESS_RATE * rate, 0))))
    return threshold


def _note_scores(section: SectionDetector, collected: CalibrationSet, lasting: Tensor, passing: Tensor) -> None:
    """Store in each record what its windows would have scored as recordings of their own."""
    rows, decision = collected.unchanged, section.decision
    windows = decision.scale.compress(torch.stack([lasting, passing, 0 * lasting], 1)[rows]).double()
    scores = decision(windows[:, None], torch.tensor(section.audio.window, dtype=torch.float64)).score
    by_window = defaultdict(list)
    for number, score in zip(collected.windows[rows].tolist(), scores.tolist(), strict=True):
        by_window[number].append(score)
    for record in section.records:
        record.scores = [score for window in record.windows for score in by_window[window.number]]


def _left_out(section: SectionDetector, numbers: Tensor, cause: str) -> list[LeftOut]:
    """Windows that follow each other in a recording are one stretch."""
    chosen, stretches = set(numbers.tolist()), []
    for record in section.records:
        own: list[LeftOut] = []
        for window in (window for window in record.windows if window.number in chosen):
            start = own.pop().start if own and window.start <= (own[-1].end or 0) + 0.1 else window.start
            own.append(LeftOut(record.name, start, window.end, cause))
        stretches += own
    stretches.sort(key=lambda stretch: stretch.name)
    timed = isinstance(section.audio, AudioSettings)  # and format 1 gives every window an end of 0
    return [own if timed and own.end else replace(own, start=None, end=None) for own in stretches]


def _faintest(flagged: Tensor, collected: CalibrationSet, sampled: Tensor) -> dict[str, int | None]:
    """A level counts as detected if most of its probes are flagged, and so is every louder level."""
    faintest: dict[str, int | None] = {}
    for kind in (kind for kind in PROBES if (sampled & (collected.kinds == kind)).any()):
        faintest[kind.name.lower()] = None
        for level in PROBE_LEVELS:
            if flagged[sampled & (collected.kinds == kind) & (collected.levels == level)].float().mean() <= 0.5:
                break
            faintest[kind.name.lower()] = level
    return faintest


@torch.no_grad()
def _known_faults(section: SectionDetector, collected: CalibrationSet) -> list[bool]:
    if not collected.faults:
        return []
    scores = torch.stack(lasting_and_passing(section.tree(collected.faults)[..., 0]), 1)
    windows = torch.nn.functional.pad(section.decision.scale.compress(scores), (0, 1)).tolist()
    rows = [torch.nonzero(collected.fault_clips == clip)[:, 0].tolist() for clip in collected.fault_clips.unique()]
    return [
        section.verdict([windows[r] for r in own], 0, float(collected.fault_seconds[own[0]])).anomalous for own in rows
    ]
