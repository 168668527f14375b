"""Making a section's detector from networks and normal windows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch

from asd.audio import AudioSettings
from asd.data import Clip, Window
from asd.detector.calibration import calibrate
from asd.detector.collection import (
    Extraction,
    Replay,
    collect,
    extract_crops,
    queries_for,
    trained_queries,
    with_faults,
)
from asd.detector.fusion import Fusion
from asd.detector.networks import StoredNetwork
from asd.detector.outliers import stopped_windows, trusted_windows
from asd.detector.perturbations import Tolerance
from asd.detector.sampling import sample_of
from asd.detector.section import SectionDetector, records_of
from asd.detector.spectrograms import SPECTROGRAMS, reference_spectrograms

log = logging.getLogger(__name__)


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
    tolerance: Tolerance | None = None,
    known_faults: Sequence[Clip] = (),
    not_learned: bool = False,
) -> SectionDetector:
    """Run the networks over a section's normal windows, fit the scorers, and set the threshold.

    Args:
        tree: The scorers and fusions. They are fitted in place.
        networks: The networks that the tree names.
        windows: The section's normal windows. Of very many, a sample is used; see `sample_of`.
        held_out: Those of them that no network was trained on.
        device: Where the networks run.
        false_alarm_rate: The share of normal recordings that may be flagged.
        replays: By name, for networks whose references are their augmented training clips.
        extraction: Runs the networks, in place of `extract_crops` on `device`.
        to_keep: Also keep spectrograms for explanations, and run the self-test. Validation needs neither.
        tolerance: The harmless changes that should raise no alarm.
        known_faults: Labelled anomalies, whose recall is reported. They change nothing in the detector.
        not_learned: Report that its networks ended no better than chance.

    Returns:
        The section's detector.
    """
    held, drawn = set(held_out), set(sample_of(windows, held_out))
    if len(drawn) < len(windows):
        log.info("%s: %d of its %d windows are drawn as references.", windows[0].clip.unit, len(drawn), len(windows))
    records = records_of(window for window in windows if window in drawn or window not in held)
    windows, held_out = ([window for window in own if window in drawn] for own in (windows, held_out))
    stopped, first = stopped_windows(windows), windows[0]
    in_sample = sum(window.number not in stopped for window in held_out) < 2
    queries = queries_for(windows if in_sample else held_out, tolerance, probes=to_keep, stopped=stopped)
    queries += [] if in_sample else trained_queries([window for window in windows if window not in held])
    collected = collect(tree, networks, windows, queries, extraction or partial(extract_crops, device=device), replays)
    collected = replace(collected, trusted=trusted_windows(windows), stopped=stopped)
    collected = with_faults(collected, tree, networks, known_faults, first.audio, device)
    if to_keep and isinstance(first.audio, AudioSettings):
        collected.references[SPECTROGRAMS] = reference_spectrograms(windows)
    section = SectionDetector(
        first.clip.unit,
        first.audio,
        dict(networks),
        tree,
        records,
        collected,
        in_sample,
        false_alarm_rate,
        device,
        sources={window.recording.digest: str(window.clip.path.absolute()) for window in windows},
    )
    calibrate(section)
    section.commissioning = section.commissioning and replace(section.commissioning, not_learned=not_learned)
    return section
