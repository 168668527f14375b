"""The normal sound of one machine and section, and how a recording is judged against it."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asd.audio import Source, Wave
from asd.clips import Unit
from asd.detector.calibration import calibrate, can_exclude
from asd.detector.evidence import Evidence, Replay, gather
from asd.detector.fusion import Fusion, Heard, Node
from asd.detector.networks import StoredNetwork, read_tensors
from asd.detector.portraits import PORTRAITS, Painter
from asd.detector.scale import Scale
from asd.detector.threshold import Threshold, cap, clips_needed
from asd.detector.verdict import Verdict
from asd.errors import AsdError, Silent
from asd.recordings import MIN_RECORDINGS, Hearing, Window, is_silent
from asd.scorers import Normal

log = logging.getLogger(__name__)

SILENT_SCORE = 1e30
"""The score of a recording that has a window that drops out: finite, so that every format and metric takes it."""

_SUSPECT_REACH = 5  # a suspect may be healthy, so it still counts as a high score, but cannot blind the detector


@dataclass
class Known:
    """A training recording."""

    name: str
    digests: list[str]
    groups: list[int]
    scores: list[float] = field(default_factory=list)
    """Its windows' held-out scores. Empty if a network was trained on it."""


class Worst(NamedTuple):
    """A recording's verdict, and what was heard in the window that gave its score."""

    verdict: Verdict
    heard: Heard


@dataclass
class Profile:
    unit: Unit
    hearing: Hearing
    networks: dict[str, StoredNetwork]
    tree: Node
    known: list[Known]
    evidence: Evidence | Path
    in_sample: bool
    """No clip was kept from the networks' training, so the threshold rests on clips that they have heard."""
    false_alarm_rate: float
    scale: Scale = field(init=False)
    threshold: Threshold = field(init=False)

    @classmethod
    def learn(
        cls,
        tree: Node,
        networks: Mapping[str, StoredNetwork],
        windows: Sequence[Window],
        unheard: Sequence[Window],
        false_alarm_rate: float,
        replays: Mapping[str, Replay] | None = None,
    ) -> "Profile":
        """`unheard` are the windows that no network was trained on."""
        in_sample = len(unheard) < 2
        evidence = gather(tree, networks, windows, windows if in_sample else unheard, replays)
        first = windows[0]
        profile = cls(
            first.clip.unit,
            first.hearing,
            dict(networks),
            tree,
            known_of(windows),
            evidence,
            in_sample,
            false_alarm_rate,
        )
        profile.calibrate()
        return profile

    def loaded_evidence(self) -> Evidence:
        return Evidence.from_tensors(read_tensors(self.evidence)) if isinstance(self.evidence, Path) else self.evidence

    @cached_property
    def painter(self) -> Painter:
        return Painter(self.hearing.recorded_rate, self.hearing.window)

    @cached_property
    def portraits(self) -> Normal:
        return self.loaded_evidence().references[PORTRAITS]

    def hold(self) -> None:
        """Read now what `asd update` would replace under a process that keeps running."""
        _ = self.portraits

    def calibrate(self) -> None:
        """Fit the scorers, the fusion and the threshold to the evidence, and tell the user what limits them."""
        evidence = self.loaded_evidence()
        held_out, suspects = calibrate(self.tree, evidence)
        if not held_out.isfinite().all():
            raise AsdError(f"{self.unit}: the scores of normal clips are not finite; the training diverged")
        groups, shares = evidence.groups.numpy(), evidence.shares.numpy()
        self.scale = Scale.of(held_out[evidence.sampled.numpy() & ~np.isin(groups, suspects)])
        scores = self.scale.compress(held_out).double().numpy()
        capped = cap(held_out.double().numpy(), np.isin(groups, evidence.taught), shares, 1)
        capped = cap(capped, np.isin(groups, suspects), shares, _SUSPECT_REACH)
        self.threshold = Threshold.fit(capped, evidence.domains.numpy(), shares, self.false_alarm_rate)
        if isinstance(self.tree, Fusion) and self.tree.standardise and self.tree.method == "soft_max":
            # A rare event lifts one member, by that member's deviations, however steady the fusion usually is.
            self.threshold = replace(self.threshold, tail_scale=max(self.threshold.tail_scale, 1.0))

        owners = {group: known for known in self.known for group in known.groups}
        for known in self.known:
            known.scores = []
        for group, score in zip(groups[shares == 1].tolist(), scores[shares == 1].tolist(), strict=True):
            owners[group].scores.append(score)
        action = "it was left out" if can_exclude(evidence) else "if it is faulty, remove it and train again"
        for name in dict.fromkeys(owners[group].name for group in suspects):
            log.warning("%s: %s sounds unlike every other training clip; %s.", self.unit, name, action)
        self._warn(int((shares == 1).sum()))

    def _warn(self, count: int) -> None:
        needed = clips_needed(self.false_alarm_rate)
        if self.in_sample:
            log.warning("%s: no clip was held out of training, so expect more false alarms than asked for.", self.unit)
        elif count < needed:
            log.warning(
                "%s: a false-alarm rate of %g needs %d held-out clips and there are %d, so the threshold errs towards "
                "fewer alarms.",
                *(self.unit, self.false_alarm_rate, needed, count),
            )
        if len(self.known) < MIN_RECORDINGS:
            log.warning(
                "%s: with fewer than %d recordings the threshold comes from blocks of time within them, so day-to-day "
                "variation is unmeasured.",
                *(self.unit, MIN_RECORDINGS),
            )

    @property
    def sample_rate(self) -> int:
        return next(iter(self.networks.values())).module.sample_rate

    def hear(self, samples: Wave) -> Heard:
        return {name: network.hear(samples) for name, network in self.networks.items()}

    @torch.no_grad()
    def score(self, heard: Heard) -> float:
        return float(self.scale.compress(self.tree(heard)))

    def judge(self, source: Source, hearing: Hearing | None = None) -> Verdict:
        return self.worst(source, hearing).verdict

    def worst(self, source: Source, hearing: Hearing | None = None) -> Worst:
        """A recording scores as its worst window. One that drops out is anomalous; a silent recording is an error."""
        scores, top, rate, audible = [], -math.inf, self.sample_rate, False
        for start, samples in (hearing or self.hearing).windows(source, rate):
            heard, audible = self.hear(samples), audible or not is_silent(samples)
            scores.append(SILENT_SCORE if self.hearing.drops_out(samples, rate) else self.score(heard))
            if not math.isfinite(scores[-1]):
                raise AsdError(f"{source.name}: the score at {start:.1f} s is not a number; are the samples in range?")
            if scores[-1] > top:
                top, span, kept = scores[-1], (start, start + len(samples) / rate), heard
        if not audible:
            raise Silent(f"{source.name}: digital silence; check the microphone and the channel")
        return Worst(self._verdict(scores, *span), kept)

    def held_out(self, known: Known, seconds: float) -> Verdict | None:
        """The verdict that a training recording got while it was left out."""
        return None if self.in_sample or not known.scores else self._verdict(known.scores, 0.0, seconds)

    def threshold_for(self, seconds: float | None = None) -> float:
        """For one window of this length, by default the usual one."""
        return self._verdict([0.0], 0.0, seconds or self.hearing.window).threshold

    def thresholds(self, scores: Tensor, seconds: Tensor) -> Tensor:
        """Each recording's threshold, from its windows' scores (batch, windows) and their length.

        Many windows get many chances to pass, so the line for the worst rises with their number. The kth worst has
        fewer chances and a lower line (Simes 1986), which catches a fault that lasts. The threshold is the highest
        line that is passed, or else the first. It is compressed as scores are.
        """
        ranks = torch.arange(1, scores.shape[1] + 1, dtype=scores.dtype)
        chances = ranks[-1] / (ranks - 1).clamp(min=1)  # one event shows in two overlapping windows
        lines = self.scale.compress(self.threshold.at(seconds / self.hearing.window, chances))
        passed = scores.sort(1, descending=True).values > lines
        return torch.where(passed.any(1), torch.where(passed, lines, lines[-1]).amax(1), lines[0])

    def _verdict(self, scores: list[float], start: float, end: float) -> Verdict:
        threshold = float(self.thresholds(*(torch.tensor(v, dtype=torch.float64) for v in ([scores], end - start))))
        return Verdict(*self.unit, max(scores), threshold, max(scores) > threshold, start, end)


def known_of(windows: Iterable[Window]) -> list[Known]:
    known: dict[str, Known] = {}
    for window in windows:
        entry = known.setdefault(window.recording.digest, Known(window.clip.path.name, list(window.digests), []))
        entry.groups += [window.group] if window.group not in entry.groups[-1:] else []
    return list(known.values())
