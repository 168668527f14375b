"""Teaching a detector more normal clips, or another sensitivity, without training or the original audio."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from asd.audio import open_file
from asd.clips import Clip
from asd.detector.detector import Detector
from asd.detector.evidence import gather
from asd.detector.profile import Profile, known_of
from asd.detector.threshold import check_rate
from asd.errors import AsdError
from asd.files import exclusive
from asd.recordings import Recording, survey
from asd.recordings.survey import refuse
from asd.recordings.windows import cut_like

log = logging.getLogger(__name__)


def update(
    folder: Path,
    clips: Sequence[Clip],
    machine: str | None = None,
    section: str | None = None,
    false_alarm_rate: float | None = None,
) -> Detector:
    """The folder changes in one step, and only if everything succeeds."""
    if false_alarm_rate is not None:
        check_rate(false_alarm_rate)
    refuse([f"{clip.path}: it is labelled anomalous" for clip in clips if clip.label == "anomaly"])
    with exclusive(folder):
        detector, new = Detector.load(folder), defaultdict(list)
        for index, profile in detector.visit(clips, machine, section):
            if isinstance(profile, AsdError):
                raise profile
            new[profile.unit].append(clips[index])
        for profile in detector.select(machine, section):
            if profile.unit in new or false_alarm_rate is not None:
                profile.false_alarm_rate = false_alarm_rate or profile.false_alarm_rate
                _add(profile, survey(new[profile.unit], profile.hearing.channel))
        detector.save(folder)
    return Detector.load(folder)


def _add(profile: Profile, recordings: Sequence[Recording]) -> None:
    known = {digest for entry in profile.known for digest in entry.digests}
    fresh = [recording for recording in recordings if recording.digest not in known]
    if len(fresh) < len(recordings):
        log.warning("%s: %d of the clips were already known.", profile.unit, len(recordings) - len(fresh))
    flagged = [recording for recording in fresh if profile.judge(open_file(recording.clip.path)).anomalous]
    if fresh:
        first_group = max(group for entry in profile.known for group in entry.groups) + 2
        profile.hearing = profile.hearing.allowing(fresh)
        windows = cut_like(fresh, profile.hearing, first_group)
        added = gather(profile.tree, profile.networks, windows, windows)
        taught = torch.tensor(sorted({w.group for w in windows if w.recording in flagged}), dtype=torch.long)
        # A false alarm must count as all of a clip's nearest neighbours, or its like would still be flagged.
        copies = max(getattr(leaf.scorer, "k", 1) for leaf in profile.tree.leaves())
        references = {
            name: normal[torch.repeat_interleave(1 + (copies - 1) * torch.isin(normal.groups, taught))]
            for name, normal in added.references.items()
        }
        profile.evidence = profile.loaded_evidence().joined(replace(added, references=references, taught=taught))
        profile.known += known_of(windows)
    profile.calibrate()
    for recording in flagged:
        if profile.judge(open_file(recording.clip.path)).anomalous:
            log.warning(
                "%s is still flagged; this detector's networks must be trained again with it.", recording.clip.path
            )
