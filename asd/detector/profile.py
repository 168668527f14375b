"""The normal sound of one machine and section, and how a recording is judged against it."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from asd.audio import Source, Wave, slide
from asd.clips import Unit
from asd.detector.calibration import calibrate, can_exclude
from asd.detector.evidence import Evidence, Replay, gather
from asd.detector.fusion import Heard, Node
from asd.detector.networks import StoredNetwork, read_tensors
from asd.detector.portraits import PORTRAITS, Painter
from asd.detector.scale import Scale
from asd.detector.threshold import Threshold, cap, clips_needed
from asd.detector.verdict import Verdict
from asd.errors import AsdError
from asd.recordings import MIN_RECORDINGS, Hearing, Window, is_silent
from asd.scorers import Normal

log = logging.getLogger(__name__)

SILENT_SCORE = 1e30
"""The score of a recording that has a silent window: finite, so that every format and metric takes it."""

_SUSPECT_REACH = 5  # a suspect may be healthy, so it still counts as a high score, but cannot blind the detector


@dataclass
class Known:
    """A training recording."""

    name: str
    digests: list[str]
    groups: list[int]
    scores: list[float] = field(default_factory=list)
    """Its windows' held-out scores. Empty if a network was trained on it."""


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

    def portraits(self) -> tuple[Painter, Normal]:
        return Painter(self.hearing.recorded_rate, self.hearing.window), self.loaded_evidence().references[PORTRAITS]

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

    def windows(self, source: Source, hearing: Hearing | None = None) -> Iterator[tuple[float, Wave]]:
        """The start and the samples of each window that a recording is judged by."""
        hearing, rate = hearing or self.hearing, self.sample_rate
        for start, samples in slide(hearing.blocks(source, rate), round(hearing.window * rate)):
            if len(samples) < round(hearing.min_seconds * rate):
                raise AsdError(
                    f"{source.name}: too short to judge: {len(samples) / rate:.2f} s, and this detector needs "
                    f"{hearing.min_seconds:.2f} s"
                )
            yield start / rate, samples

    def judge(self, source: Source, hearing: Hearing | None = None) -> Verdict:
        """A recording is as bad as its worst window. A silent window is anomalous; a silent recording is an error."""
        worst, span, count, silent = -math.inf, (0.0, 0.0), 0, 0
        for start, samples in self.windows(source, hearing):
            score = math.inf if is_silent(samples) else self.score(self.hear(samples))
            if math.isnan(score):
                raise AsdError(f"{source.name}: the score at {start:.1f} s is not a number; are the samples in range?")
            count, silent = count + 1, silent + (score == math.inf)
            if score > worst:
                worst, span = score, (start, start + len(samples) / self.sample_rate)
        if silent == count:
            raise AsdError(f"{source.name}: digital silence; check the microphone and the channel")
        return self._verdict(min(worst, SILENT_SCORE), span, count)

    def held_out(self, known: Known, seconds: float) -> Verdict | None:
        """The verdict that a training recording got while it was left out."""
        if self.in_sample or not known.scores:
            return None
        return self._verdict(max(known.scores), (0.0, seconds), len(known.scores))

    def threshold_for(self, seconds: float | None = None, windows: int = 1) -> float:
        """For windows of this length, by default the usual one. It is compressed as scores are, to stay in reach."""
        raw = self.threshold.at(1 if seconds is None else seconds / self.hearing.window, windows)
        return float(self.scale.compress(torch.tensor(raw, dtype=torch.float64)))

    def _verdict(self, score: float, span: tuple[float, float], windows: int) -> Verdict:
        threshold = self.threshold_for(span[1] - span[0], windows)
        return Verdict(*self.unit, score, threshold, score > threshold, *span)


def known_of(windows: Iterable[Window]) -> list[Known]:
    known: dict[str, Known] = {}
    for window in windows:
        entry = known.setdefault(window.recording.digest, Known(window.clip.path.name, list(window.digests), []))
        entry.groups += [window.group] if window.group not in entry.groups[-1:] else []
    return list(known.values())
