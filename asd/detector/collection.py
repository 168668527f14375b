"""Running a section's networks over its normal windows, to fill a calibration set."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import torch

from asd.audio import AudioSettings, InputSettings, Wave, open_input
from asd.data import Clip, Window, read_windows
from asd.detector.calibration_set import CalibrationSet, references_of
from asd.detector.fusion import NetworkOutputs, Node
from asd.detector.inference import batched, extract, pick
from asd.detector.networks import StoredNetwork
from asd.detector.perturbations import PROBE_LEVELS, PROBES, Kind, Tolerance, probe_sound, with_fault
from asd.detector.threads import side_by_side
from asd.errors import AsdError, attempt
from asd.nn import Outputs
from asd.progress import track

log = logging.getLogger(__name__)

SHARES = (0.5, 0.25)
"""Some held-out windows also run at these shares of their length, to set thresholds for short clips."""
_MOST_SHORTENED, _HARMLESS_COPIES, _PROBED = 32, 48, 3
_MOST_FAULTS, _MOST_FAULT_WINDOWS, _MOST_TRAINED = 100, 24, 100


class Crop(NamedTuple):
    """A window as it is, a share of its length, or a changed copy of it."""

    window: Window
    share: float = 1.0
    kind: Kind = Kind.UNCHANGED
    number: int = 0
    """Tells the changed copies of one kind apart."""
    level: int = 0
    """The level of an added fault, in dB."""
    tolerance: Tolerance | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it is the window as it was recorded."""
        return self.share == 1 and self.kind in (Kind.UNCHANGED, Kind.TRAINED)

    def of(self, samples: Wave, rate: int) -> Wave:
        """Make the crop.

        Args:
            samples: The window's samples.
            rate: Their rate.

        Returns:
            The crop's samples.
        """
        if self.tolerance:
            return self.tolerance.apply(samples, rate, self.number)
        if self.kind in PROBES:
            sound = _probe_sound(self.kind, len(samples), rate, self.window.audio.recorded_rate, self.number)
            return with_fault(samples, sound, self.level)
        length = round(self.share * self.window.audio.window * rate)
        start = int((self.window.number * 0.309) % 1 * max(len(samples) - length, 0))
        return samples if self.share == 1 else samples[start : start + length]


_probe_sound = lru_cache(maxsize=len(PROBES) * _PROBED)(probe_sound)


def queries_for(
    held_out: Sequence[Window], tolerance: Tolerance | None, probes: bool, stopped: Container[int] = ()
) -> list[Crop]:
    """Choose what calibration scores.

    Args:
        held_out: The windows that no network was trained on.
        tolerance: The harmless changes to make copies with, or None.
        probes: Also add the self-test's faults to some windows.
        stopped: The numbers of the windows in which the machine was off. No copies are made of those.

    Returns:
        Every window, and for audio also shortened and changed copies of some.
    """
    crops = [Crop(window) for window in held_out]
    if not isinstance(held_out[0].audio, AudioSettings):
        return crops
    running = [window for window in held_out if window.number not in stopped]
    count = len(running)
    crops += [Crop(window, share) for window in running[:: -(-count // _MOST_SHORTENED)] for share in SHARES]
    if tolerance:
        places = enumerate(running[n * count // _HARMLESS_COPIES] for n in range(_HARMLESS_COPIES))
        crops += [Crop(window, kind=Kind.HARMLESS, number=number, tolerance=tolerance) for number, window in places]
    if probes:
        typical = sorted(running, key=lambda window: window.level)[count // 4 : count - count // 4]
        places = enumerate(typical[(2 * n + 1) * len(typical) // (2 * _PROBED)] for n in range(_PROBED))
        crops += [
            Crop(w, 1.0, kind, number, level) for number, w in places for kind in PROBES for level in PROBE_LEVELS
        ]
    return crops


def trained_queries(trained: Sequence[Window]) -> list[Crop]:
    """Choose what stands for the target domain, whose few clips are all left to the network.

    Args:
        trained: The windows that are not held out.

    Returns:
        Up to 100 of those of the target domain.
    """
    rare = [window for window in trained if window.clip.domain == "target"]
    return [Crop(window, kind=Kind.TRAINED) for window in rare[:: -(-len(rare) // _MOST_TRAINED) or 1]]


Extraction = Callable[[Mapping[str, StoredNetwork], Sequence[Crop]], Iterable[tuple[list[int], NetworkOutputs]]]
"""Runs networks over crops. For each batch it gives the crops' indices and their outputs."""
Replay = Callable[[StoredNetwork], Iterable[tuple[list[Window], Outputs]]]
"""Gives a network's outputs for batches of the augmented copies that it was trained on."""


def extract_crops(
    networks: Mapping[str, StoredNetwork], crops: Sequence[Crop], device: torch.device
) -> Iterator[tuple[list[int], NetworkOutputs]]:
    """Decode each window once, and run all networks on its crops.

    Args:
        networks: The networks by name. They share one sample rate.
        crops: What to run them on.
        device: Where they run.

    Returns:
        For each batch, the crops' indices and each network's outputs.
    """
    rate = next(iter(networks.values())).module.sample_rate
    by_window: dict[Window, list[int]] = {}
    for index, crop in sorted(enumerate(crops), key=lambda pair: pair[1].window.number):
        by_window.setdefault(crop.window, []).append(index)

    def decoded() -> Iterator[tuple[int, Wave]]:
        windows = list(by_window)
        label = f"Extracting {windows[0].clip.unit}" if windows else ""
        for window, samples in zip(track(windows, label), read_windows(windows, rate), strict=True):
            yield from ((index, crops[index].of(samples, rate)) for index in by_window[window])

    return side_by_side(lambda own: (own[0], extract(networks, own[1], device)), batched(decoded(), device), device)


def collect(
    tree: Node,
    networks: Mapping[str, StoredNetwork],
    windows: Sequence[Window],
    queries: Sequence[Crop],
    extraction: Extraction,
    replays: Mapping[str, Replay] | None = None,
) -> CalibrationSet:
    """Gather the outputs that a tree's scorers read.

    Args:
        tree: The scorers and fusions.
        networks: The networks that the tree names.
        windows: All normal windows of the section. They become the references.
        queries: What `queries_for` gave.
        extraction: Runs the networks, as `extract_crops` does.
        replays: By name, for networks whose references are their augmented training clips instead.

    Returns:
        The references and queries.
    """
    held_out = [crop.window for crop in queries if crop == Crop(crop.window)]
    replays, queried = replays or {}, {crop.window for crop in queries if crop.is_whole}
    reads = {name: _read_from(tree, name, False) for name in networks}
    fitted_on = {name: _read_from(tree, name, True) for name in networks}
    split = {leaf.network for leaf in tree.leaves() if leaf.subsets}
    referenced = [name for name in networks if fitted_on[name] and name not in replays]
    others = [Crop(window) for window in windows if window not in queried]

    reference_row = {window: row for row, window in enumerate(windows)}
    reference_tables = {name: _Table(len(windows)) for name in referenced}
    query_tables = {name: _Table(len(queries)) for name in networks}
    for crops, names in (queries, list(networks)), (others, referenced):
        for indices, outputs in extraction({name: networks[name] for name in names}, crops) if names else ():
            whole = [position for position, index in enumerate(indices) if crops[index].is_whole]
            rows = [reference_row[crops[indices[position]].window] for position in whole]
            for name in referenced:
                own = {key: value[whole] for key, value in pick(outputs[name], fitted_on[name]).items()}
                reference_tables[name].put(rows, {k: v[:, 0] for k, v in own.items()} if name in split else own)
            for name in names if crops is queries else ():
                query_tables[name].put(indices, pick(outputs[name], reads[name]))

    references = {name: references_of(held_out, {}) for name in networks}
    references |= {name: references_of(windows, table.columns) for name, table in reference_tables.items()}
    for name in (name for name in replays if fitted_on[name]):
        batches = [(drawn, pick(outputs, fitted_on[name])) for drawn, outputs in replays[name](networks[name])]
        columns = {key: torch.cat([outputs[key] for _, outputs in batches]) for key in fitted_on[name]}
        references[name] = references_of([window for drawn, _ in batches for window in drawn], columns)
    places = references_of([crop.window for crop in queries], {})
    return CalibrationSet(
        references,
        {name: table.columns for name, table in query_tables.items()},
        places.groups,
        places.domains,
        torch.tensor([crop.share for crop in queries]),
        places.windows,
        torch.tensor([crop.kind for crop in queries], dtype=torch.long),
        torch.tensor([float(crop.level) for crop in queries]),
    )


def with_faults(
    collected: CalibrationSet,
    tree: Node,
    networks: Mapping[str, StoredNetwork],
    clips: Sequence[Clip],
    audio: InputSettings,
    device: torch.device,
) -> CalibrationSet:
    """Add the outputs for labelled anomalies, by which the detector is measured.

    Args:
        collected: The calibration set.
        tree: The scorers and fusions.
        networks: The networks that the tree names.
        clips: The anomalies. Up to 100 are used, each with up to 24 windows from its start. A bad file is passed over.
        audio: The section's settings.
        device: Where the networks run.

    Returns:
        The set with its `faults`.
    """
    rate, places, batches = next(iter(networks.values())).module.sample_rate, [], []

    def windows() -> Iterator[tuple[int, Wave]]:
        for number, clip in enumerate(clips[:: -(-len(clips) // _MOST_FAULTS) or 1]):
            found = attempt(
                lambda path: list(islice(audio.windows(open_input(path), rate), _MOST_FAULT_WINDOWS)), clip.path
            )
            if isinstance(found, AsdError):
                log.warning("A known fault is not used: %s", found)
            else:
                yield from ((number, samples) for _, samples in found)

    for numbers, batch in batched(windows(), device):
        places += [(number, batch.shape[-1] / rate) for number in numbers]
        batches.append(
            {n: pick(own, _read_from(tree, n, False)) for n, own in extract(networks, batch, device).items()}
        )
    if not batches:
        return collected
    faults = {n: {key: torch.cat([batch[n][key] for batch in batches]) for key in own} for n, own in batches[0].items()}
    fault_clips, fault_seconds = map(torch.tensor, zip(*places, strict=True))
    return replace(collected, faults=faults, fault_clips=fault_clips, fault_seconds=fault_seconds)


def _read_from(tree: Node, network: str, to_fit: bool) -> list[str]:
    scorers = [leaf.scorer for leaf in tree.leaves() if leaf.network == network]
    return sorted({output for scorer in scorers if scorer.needs_clips or not to_fit for output in scorer.reads})


class _Table:
    """Rows are written in place. Thousands of small tensors between large temporary ones would fragment the heap."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.columns: Outputs = {}

    def put(self, rows: list[int], outputs: Outputs) -> None:
        for name, value in outputs.items():
            if name not in self.columns:
                self.columns[name] = value.new_empty(self.rows, *value.shape[1:])
            self.columns[name][rows] = value
