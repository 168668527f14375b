"""Adding normal clips to a detector or changing its false-alarm rate, without training or the original audio."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from asd.audio import AudioSettings
from asd.data import Clip, Recording, examine, examine_all
from asd.data.windows import cut_like
from asd.detector import store
from asd.detector.calibration import calibrate
from asd.detector.collection import collect, extract_crops, queries_for
from asd.detector.detector import Detector
from asd.detector.device import Device
from asd.detector.prediction import predict_all
from asd.detector.section import SectionDetector, records_of
from asd.detector.spectrograms import SPECTROGRAMS, reference_spectrograms
from asd.detector.threshold import check_rate
from asd.detector.verdict import Verdict
from asd.errors import AsdError, attempt, require_all
from asd.files import exclusive

log = logging.getLogger(__name__)


class Taught(NamedTuple):
    """A clip that was added, with its verdict from before the update."""

    clip: Clip
    before: Verdict
    deviations: float
    """How far its score lay above the normal ones, in their standard deviations."""


def update(
    folder: Path,
    clips: Sequence[Clip],
    machine: str | None = None,
    section: str | None = None,
    false_alarm_rate: float | None = None,
    device: Device = "auto",
    force: bool = False,
) -> tuple[Detector, list[Taught]]:
    """Change a saved detector. The folder changes in one step, and only if everything succeeds.

    Args:
        folder: The detector.
        clips: Normal recordings to add.
        machine: The machine of all clips, in place of what their layout says.
        section: The section of all clips, in the same way.
        false_alarm_rate: A new rate for the chosen sections.
        device: Where the networks run.
        force: Add the clips even if that hides known faults.

    Returns:
        The changed detector, and the clips that were added.
    """
    if false_alarm_rate is not None:
        check_rate(false_alarm_rate)
    with exclusive(folder):
        detector, new, taught = Detector.load(folder, device), defaultdict(list), []
        clips = detector.own_clips(clips, machine, section)
        require_all(AsdError(f"{clip.path}: it is labelled anomalous") for clip in clips if clip.label == "anomaly")
        for clip, own in zip(clips, require_all(detector.sections_of(clips, machine, section)), strict=True):
            new[own.unit].append(clip)
        for own in detector.select(machine, section):
            if own.commissioning is None and (false_alarm_rate is not None or new[own.unit]):
                log.warning(
                    "%s was calibrated by release 0.1.0. The present rules leave outliers out, which changes its "
                    "scores and threshold; `asd update --undo` brings them back.",
                    own.unit,
                )
            if false_alarm_rate is not None:
                own.false_alarm_rate = false_alarm_rate
                calibrate(own)
            taught += teach(own, require_all(examine_all(new[own.unit], own.audio.channel)), force)
        changes = [f"false-alarm rate {false_alarm_rate:g}"] if false_alarm_rate else []
        changes += [f"taught {_listed([own.clip for own in taught])}"] if taught else []
        store.save(folder, detector.sections.values(), detector.recipe, "; ".join(changes) or "saved again")
    return Detector.load(folder, own.device), taught


def teach(section: SectionDetector, recordings: Sequence[Recording], force: bool = False) -> list[Taught]:
    """Add normal recordings to a section, and calibrate it again.

    A flagged recording becomes a reference for similar recordings, but does not raise the threshold. A training
    recording that was left out as an outlier is taken back in the same way.

    Args:
        section: It is changed in place, even if the recordings are then refused.
        recordings: The checked recordings.
        force: Add them even if that hides known faults.

    Returns:
        The recordings that were not yet references.
    """
    collected = section.load_calibration_set() if recordings else None
    records = {digest: record for record in section.records for digest in record.digests}
    left_out = {stretch.name for stretch in section.commissioning.left_out} if section.commissioning else set()
    fresh = [recording for recording in recordings if recording.digest not in records]
    returning = [r for r in recordings if r.digest in records and records[r.digest].name in left_out]
    if known := len(recordings) - len(fresh) - len(returning):
        log.warning("%s: %d of the clips were already known.", section.unit, known)
    if collected is None or not (fresh or returning):
        return []

    if isinstance(audio := section.audio, AudioSettings):
        was_lossy, section.audio = audio.lossy, (audio := replace(audio, lossy=True))
    before = _verdicts(section, fresh + returning)
    taught = [Taught(r.clip, v, (v.score - section.scale.centre) / section.scale.spread) for r, v in before.items()]
    flagged = [recording for recording, verdict in before.items() if verdict.status != "normal"]
    numbers = [window.number for recording in returning for window in records[recording.digest].windows]
    if fresh:
        if isinstance(audio, AudioSettings):
            section.audio = audio.allowing(recording.silent_share for recording in fresh)
        used = (
            number for record in section.records for number in (*record.groups, *(w.number for w in record.windows))
        )
        windows = cut_like(fresh, section.audio, max(used) // 2 * 2 + 4)
        extraction = partial(extract_crops, device=section.device)
        added = collect(section.tree, section.networks, windows, queries_for(windows, None, probes=False), extraction)
        if isinstance(audio, AudioSettings):
            added.references[SPECTROGRAMS] = reference_spectrograms(windows)
        collected = collected.joined(added)
        numbers += [window.number for window in windows if window.recording in flagged]
        section.records += records_of(windows)
    for recording in before:
        record = next(record for record in section.records if recording.digest in record.digests)
        record.taught_from = str(recording.clip.path.absolute())

    # A false alarm must count as all of a clip's nearest neighbours, or similar clips would still be flagged.
    chosen, copies = (
        torch.tensor(numbers, dtype=torch.long),
        max(getattr(n.scorer, "k", 1) for n in section.tree.leaves()),
    )
    references = {
        name: normal[torch.repeat_interleave(1 + (copies - 1) * torch.isin(normal.windows, chosen))]
        for name, normal in collected.references.items()
    }
    stopped = collected.stopped[~torch.isin(collected.stopped, chosen)]
    section.calibration_set = replace(
        collected, references=references, taught=torch.cat([collected.taught, chosen]), stopped=stopped
    )
    found = sum(section.commissioning.known_faults) if section.commissioning else 0
    calibrate(section)
    assert section.commissioning is not None
    if flagged and not force and (still := sum(section.commissioning.known_faults)) < found:
        strangest = max(taught, key=lambda own: own.deviations).clip.path
        raise AsdError(
            f"{strangest}: teaching this would hide {found - still} of the {found} known faults that {section.unit} "
            "finds, so nothing was changed. If the clip is really healthy, give --force"
        )
    unlearned = [recording for recording, verdict in _verdicts(section, flagged).items() if verdict.anomalous]
    for recording in unlearned:
        log.warning("%s is still flagged. Train the detector again with it and others like it.", recording.clip.path)
    if isinstance(section.audio, AudioSettings):  # a codec that is still flagged is still named as the cause
        lossy = was_lossy or any(recording.lossy for recording in fresh if recording not in unlearned)
        section.audio = replace(section.audio, lossy=lossy)
    for recording in (own for own in fresh if before[own].status in ("stopped", "dead microphone")):
        log.warning("%s was taught as normal, so a machine that stops may now pass as normal.", recording.clip.path)
    return taught


def teach_again(detector: Detector, folder: Path) -> None:
    """Add to a new detector the clips that `update` added to the one in a folder, if their files still exist.

    Args:
        detector: It is changed in place.
        folder: Where it is about to be saved.
    """
    for unit, paths in store.taught_files(folder).items():
        if section := detector.sections.get(unit):
            found = [attempt(examine, Clip(Path(path), *unit), section.audio.channel) for path in paths]
            same = [own for own in found if isinstance(own, Recording) and own.digest in paths[str(own.clip.path)]]
            verdicts = dict(predict_all(section, [(own, own.clip) for own in same if not own.lossy]))
            usable = [own for own in same if not isinstance(verdicts.get(own), AsdError)]
            if taught := teach(section, usable, force=True):
                log.warning("%s: %d clips that `update` had taught were taught again.", unit, len(taught))


def _verdicts(section: SectionDetector, recordings: Sequence[Recording]) -> dict[Recording, Verdict]:
    results = dict(predict_all(section, [(recording, recording.clip) for recording in recordings]))
    predictions = require_all(results[recording] for recording in recordings)
    return {recording: own.verdict for recording, own in zip(recordings, predictions, strict=True)}


def _listed(clips: Sequence[Clip]) -> str:
    return ", ".join(clip.path.name for clip in clips[:5]) + (f" and {len(clips) - 5} more" if len(clips) > 5 else "")
