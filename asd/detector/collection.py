"""Running a section's networks over its normal windows, to fill a calibration set."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from asd.audio import AudioSettings, Wave
from asd.data import Window, read_windows
from asd.detector.calibration_set import CalibrationSet, references_of
from asd.detector.fusion import NetworkOutputs, Node
from asd.detector.inference import batched, extract, pick
from asd.detector.networks import StoredNetwork
from asd.nn import Outputs
from asd.progress import track

SHARES = (0.5, 0.25)
"""Some held-out windows also run at these shares of their length, to set thresholds for short clips."""
_MOST_SHORTENED = 40


class Crop(NamedTuple):
    """A window, or a share of its length."""

    window: Window
    share: float = 1.0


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

    Yields:
        For each batch, the crops' indices and each network's outputs.
    """
    rate = next(iter(networks.values())).module.sample_rate
    by_window: dict[Window, list[int]] = {}
    for index, crop in enumerate(crops):
        by_window.setdefault(crop.window, []).append(index)

    def decoded() -> Iterator[tuple[int, Wave]]:
        windows = list(by_window)
        label = f"Listening to {windows[0].clip.unit}" if windows else ""
        for window, samples in zip(track(windows, label), read_windows(windows, rate), strict=True):
            for index in by_window[window]:
                length = round(crops[index].share * window.audio.window * rate)
                start = int((window.group * 0.618) % 1 * max(len(samples) - length, 0))
                yield index, samples if crops[index].share == 1 else samples[start : start + length]

    for indices, batch in batched(decoded(), device):
        yield indices, extract(networks, batch, device)


def collect(
    tree: Node,
    networks: Mapping[str, StoredNetwork],
    windows: Sequence[Window],
    held_out: Sequence[Window],
    extraction: Extraction,
    replays: Mapping[str, Replay] | None = None,
) -> CalibrationSet:
    """Gather the outputs that a tree's scorers read.

    Args:
        tree: The scorers and fusions.
        networks: The networks that the tree names.
        windows: All normal windows of the section. They become the references.
        held_out: Those of them that no network was trained on. They also become the queries.
        extraction: Runs the networks, as `extract_crops` does.
        replays: By name, for networks whose references are their augmented training clips instead.

    Returns:
        The references and queries.
    """
    replays, held = replays or {}, set(held_out)
    reads = {name: _read_from(tree, name, False) for name in networks}
    fitted_on = {name: _read_from(tree, name, True) for name in networks}
    referenced = [name for name in networks if fitted_on[name] and name not in replays]
    is_audio = isinstance(windows[0].audio, AudioSettings)
    shortened = set(held_out[:: -(-len(held_out) // _MOST_SHORTENED)] if is_audio else ())
    queries = [Crop(window, share) for window in held_out for share in (1.0, *SHARES * (window in shortened))]
    others = [Crop(window) for window in windows if window not in held]

    reference_row = {window: row for row, window in enumerate(windows)}
    reference_tables = {name: _Table(len(windows)) for name in referenced}
    query_tables = {name: _Table(len(queries)) for name in networks}
    for crops, names in (queries, list(networks)), (others, referenced):
        for indices, outputs in extraction({name: networks[name] for name in names}, crops) if names else ():
            whole = [position for position, index in enumerate(indices) if crops[index].share == 1]
            rows = [reference_row[crops[indices[position]].window] for position in whole]
            for name in referenced:
                reference_tables[name].put(rows, {k: v[whole] for k, v in pick(outputs[name], fitted_on[name]).items()})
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
        torch.zeros(0, dtype=torch.long),
    )


def _read_from(tree: Node, network: str, to_fit: bool) -> list[str]:
    scorers = [leaf.scorer for leaf in tree.leaves() if leaf.network == network]
    return sorted({output for scorer in scorers if scorer.needs_clips or not to_fit for output in scorer.reads})


class _Table:
    """Rows are written in place. Thousands of small tensors between large passing ones would fragment the heap."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.columns: Outputs = {}

    def put(self, rows: list[int], outputs: Outputs) -> None:
        for name, value in outputs.items():
            if name not in self.columns:
                self.columns[name] = value.new_empty(self.rows, *value.shape[1:])
            self.columns[name][rows] = value
