"""Making a section's detector from networks and normal windows, and calibrating it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from asd.audio import AudioSettings
from asd.data import MIN_RECORDINGS, Window
from asd.detector.calibration import can_exclude, fit_tree
from asd.detector.collection import Extraction, Replay, collect, extract_crops
from asd.detector.fusion import Fusion
from asd.detector.networks import StoredNetwork
from asd.detector.scale import Scale
from asd.detector.section import SectionDetector, records_of
from asd.detector.spectrograms import SPECTROGRAMS, reference_spectrograms
from asd.detector.threshold import Threshold, cap, clips_needed
from asd.errors import AsdError

log = logging.getLogger(__name__)

_OUTLIER_REACH = 5  # an outlier may be healthy, so it still counts as a high score, but cannot blind the detector


def fit_section(
    tree: Fusion,
    networks: Mapping[str, StoredNetwork],
    windows: Sequence[Window],
    held_out: Sequence[Window],
    device: torch.device,
    false_alarm_rate: float = 0.05,
    replays: Mapping[str, Replay] | None = None,
    extraction: Extraction | None = None,
    to_keep: bool = True,
) -> SectionDetector:
    """Run the networks over a section's normal windows, fit the scorers, and set the threshold.

    Args:
        tree: The scorers and fusions. They are fitted in place.
        networks: The networks that the tree names.
        windows: The section's normal windows.
        held_out: Those of them that no network was trained on.
        device: Where the networks run.
        false_alarm_rate: The share of normal recordings that may be flagged.
        replays: By name, for networks whose references are their augmented training clips.
        extraction: Runs the networks, in place of `extract_crops` on `device`.
        to_keep: Also keep spectrograms for explanations, and log what limits the detector. Validation needs neither.

    Returns:
        The section's detector.
    """
    in_sample, first = len(held_out) < 2, windows[0]
    extraction = extraction or partial(extract_crops, device=device)
    collected = collect(tree, networks, windows, windows if in_sample else held_out, extraction, replays)
    if to_keep and isinstance(first.audio, AudioSettings):
        collected.references[SPECTROGRAMS] = reference_spectrograms(windows)
    section = SectionDetector(
        first.clip.unit,
        first.audio,
        dict(networks),
        tree,
        records_of(windows),
        collected,
        in_sample,
        false_alarm_rate,
        device,
    )
    for note in calibrate(section) * to_keep:
        log.warning("%s: %s", section.unit, note)
    return section


def calibrate(section: SectionDetector) -> list[str]:
    """Fit the scorers, the fusion and the threshold to the section's calibration set.

    Args:
        section: It is changed in place.

    Returns:
        Notes for the user on what limits the detector.
    """
    collected, tree = section.load_calibration_set(), section.tree
    held_out, outliers = fit_tree(tree, collected)
    if not held_out.isfinite().all():
        raise AsdError(f"{section.unit}: the scores of normal clips are not finite; the training diverged")
    groups, shares = collected.groups.numpy(), collected.shares.numpy()
    section.scale = Scale.of(held_out[collected.sampled.numpy() & ~np.isin(groups, outliers)])
    scores = section.scale.compress(held_out).double().numpy()
    capped = cap(held_out.double().numpy(), np.isin(groups, collected.taught), shares, 1)
    capped = cap(capped, np.isin(groups, outliers), shares, _OUTLIER_REACH)
    section.threshold = Threshold.fit(capped, collected.domains.numpy(), shares, section.false_alarm_rate)
    if tree.standardise and tree.method == "soft_max":
        # A rare event lifts one member, by that member's deviations, however steady the fusion usually is.
        section.threshold = replace(section.threshold, tail_scale=max(section.threshold.tail_scale, 1.0))

    owners = {group: record for record in section.records for group in record.groups}
    for record in section.records:
        record.scores = []
    for group, score in zip(groups[shares == 1].tolist(), scores[shares == 1].tolist(), strict=True):
        owners[group].scores.append(score)
    action = "it was left out" if can_exclude(collected) else "if it is faulty, remove it and train again"
    names = dict.fromkeys(owners[group].name for group in outliers)
    notes = [f"{name} sounds unlike every other training clip; {action}." for name in names]
    return notes + _limits(section, int((shares == 1).sum()))


def _limits(section: SectionDetector, count: int) -> list[str]:
    needed, notes = clips_needed(section.false_alarm_rate), []
    if section.in_sample:
        notes.append("no clip was held out of training, so expect more false alarms than asked for.")
    elif count < needed:
        notes.append(
            f"a false-alarm rate of {section.false_alarm_rate:g} needs {needed} held-out clips and there are {count}, "
            "so the threshold errs towards fewer alarms."
        )
    if len(section.records) < MIN_RECORDINGS:
        notes.append(
            f"with fewer than {MIN_RECORDINGS} recordings the threshold comes from blocks of time within them, so "
            "day-to-day variation is unmeasured."
        )
    return notes
