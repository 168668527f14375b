"""Teaching a detector more normal clips, or another sensitivity, without training or the original audio."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from asd.audio import AudioSettings
from asd.data import Clip, Recording, examine_all
from asd.data.windows import cut_like
from asd.detector.collection import collect, extract_crops
from asd.detector.detector import Detector
from asd.detector.device import Device
from asd.detector.fitting import calibrate
from asd.detector.prediction import predict_all
from asd.detector.section import SectionDetector, records_of
from asd.detector.spectrograms import SPECTROGRAMS, reference_spectrograms
from asd.detector.threshold import check_rate
from asd.errors import AsdError, require_all
from asd.files import exclusive

log = logging.getLogger(__name__)


def update(
    folder: Path,
    clips: Sequence[Clip],
    machine: str | None = None,
    section: str | None = None,
    false_alarm_rate: float | None = None,
    device: Device = "auto",
) -> Detector:
    """The folder changes in one step, and only if everything succeeds."""
    if false_alarm_rate is not None:
        check_rate(false_alarm_rate)
    require_all(AsdError(f"{clip.path}: it is labelled anomalous") for clip in clips if clip.label == "anomaly")
    with exclusive(folder):
        detector, new = Detector.load(folder, device), defaultdict(list)
        for clip, own in zip(clips, require_all(detector.sections_of(clips, machine, section)), strict=True):
            new[own.unit].append(clip)
        for own in detector.select(machine, section):
            if own.unit in new or false_alarm_rate is not None:
                own.false_alarm_rate = false_alarm_rate or own.false_alarm_rate
                _add(own, require_all(examine_all(new[own.unit], own.audio.channel)))
        detector.save(folder)
    return Detector.load(folder, own.device)


def _flagged(section: SectionDetector, recordings: Sequence[Recording]) -> list[Recording]:
    results = dict(predict_all(section, [(recording, recording.clip) for recording in recordings]))
    return [r for r, own in zip(results, require_all(results.values()), strict=True) if own.verdict.anomalous]


def _add(section: SectionDetector, recordings: Sequence[Recording]) -> None:
    known = {digest for record in section.records for digest in record.digests}
    fresh = [recording for recording in recordings if recording.digest not in known]
    if len(fresh) < len(recordings):
        log.warning("%s: %d of the clips were already known.", section.unit, len(recordings) - len(fresh))
    flagged = _flagged(section, fresh)
    if fresh:
        first_group = max(group for record in section.records for group in record.groups) + 2
        if isinstance(section.audio, AudioSettings):
            section.audio = section.audio.allowing(recording.silent_share for recording in fresh)
        windows = cut_like(fresh, section.audio, first_group)
        added = collect(section.tree, section.networks, windows, windows, partial(extract_crops, device=section.device))
        if isinstance(section.audio, AudioSettings):
            added.references[SPECTROGRAMS] = reference_spectrograms(windows)
        taught = torch.tensor(sorted({w.group for w in windows if w.recording in flagged}), dtype=torch.long)
        # A false alarm must count as all of a clip's nearest neighbours, or its like would still be flagged.
        copies = max(getattr(leaf.scorer, "k", 1) for leaf in section.tree.leaves())
        references = {
            name: normal[torch.repeat_interleave(1 + (copies - 1) * torch.isin(normal.groups, taught))]
            for name, normal in added.references.items()
        }
        added = replace(added, references=references, taught=taught)
        section.calibration_set = section.load_calibration_set().joined(added)
        section.records += records_of(windows)
    for note in calibrate(section):
        log.warning("%s: %s", section.unit, note)
    for recording in _flagged(section, flagged):
        log.warning("%s is still flagged; this detector's networks must be trained again with it.", recording.clip.path)
