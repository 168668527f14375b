"""What the networks heard of one unit's normal recordings: all that calibration needs, so the audio can go."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asd.detector.fusion import Node
from asd.detector.networks import StoredNetwork
from asd.detector.portraits import PORTRAITS, Painter, sitters
from asd.errors import unknown
from asd.nn import Outputs
from asd.progress import track
from asd.recordings import Window, read_windows
from asd.scorers import Normal

SHARES = (0.5, 0.25)
"""Held-out windows are also heard at these shares of their length, to set thresholds for short clips."""

_MOST_SHORTENED = 40


@dataclass
class Evidence:
    references: dict[str, Normal]
    """Per network, the windows that scorers are fitted on."""
    queries: dict[str, Outputs]
    """Per network, the windows that it was not trained on."""
    groups: Tensor
    domains: Tensor
    shares: Tensor
    """For each query, the share of its length that was heard."""
    taught: Tensor
    """The groups that the user added as false alarms. They are references, and no sample of normal scores."""

    @property
    def sampled(self) -> Tensor:
        """The queries that stand for normal clips of the usual length."""
        return (self.shares == 1) & ~torch.isin(self.groups, self.taught)

    def tensors(self) -> dict[str, Tensor]:
        flat = {"groups": self.groups, "domains": self.domains, "shares": self.shares, "taught": self.taught}
        for network, outputs in self.queries.items():
            flat |= {f"query|{network}|{name}": value for name, value in outputs.items()}
        for network, normal in self.references.items():
            flat |= {f"reference|{network}|{name}": value for name, value in normal.outputs.items()}
            flat |= {f"rows|{network}|groups": normal.groups, f"rows|{network}|domains": normal.domains}
        return flat

    @classmethod
    def from_tensors(cls, flat: Mapping[str, Tensor]) -> "Evidence":
        nested: dict[str, dict[str, Outputs]] = defaultdict(lambda: defaultdict(dict))
        for key, value in flat.items():
            if "|" in key:
                kind, network, name = key.split("|", 2)
                nested[kind][network][name] = value
        references = {
            network: Normal(nested["reference"][network], rows["groups"], rows["domains"], [])
            for network, rows in nested["rows"].items()
        }
        return cls(references, dict(nested["query"]), flat["groups"], flat["domains"], flat["shares"], flat["taught"])

    def without(self, groups: Tensor) -> "Evidence":
        rows = ~torch.isin(self.groups, groups)
        references = {name: normal[~torch.isin(normal.groups, groups)] for name, normal in self.references.items()}
        queries = {name: {key: value[rows] for key, value in own.items()} for name, own in self.queries.items()}
        return Evidence(references, queries, self.groups[rows], self.domains[rows], self.shares[rows], self.taught)

    def joined(self, other: "Evidence") -> "Evidence":
        ours, theirs = self.tensors(), other.tensors()
        return Evidence.from_tensors({key: torch.cat([value, theirs[key]]) for key, value in ours.items()})


Replay = Callable[[StoredNetwork], Iterable[tuple[Window, Outputs]]]
"""Gives a network's outputs for the augmented copies that it was trained on."""


def gather(
    tree: Node,
    networks: Mapping[str, StoredNetwork],
    windows: Sequence[Window],
    held_out: Sequence[Window],
    replays: Mapping[str, Replay] | None = None,
) -> Evidence:
    """Run each network that the tree reads over the windows, one network at a time."""
    hearing, held, replays = windows[0].hearing, set(held_out), replays or {}
    shortened = set(held_out[:: -(-len(held_out) // _MOST_SHORTENED)])

    def shares(window: Window) -> list[float]:
        return [1.0, *SHARES][: (window in held) + len(SHARES) * (window in shortened)]

    references, queries = {}, {}
    for name in dict.fromkeys(leaf.network for leaf in tree.leaves()):
        network, scorers = networks[name], [leaf.scorer for leaf in tree.leaves() if leaf.network == name]
        reads = {output for scorer in scorers for output in scorer.reads}
        learns = {output for scorer in scorers if scorer.needs_clips for output in scorer.reads}
        rate = network.module.sample_rate
        wanted = windows if learns and name not in replays else held_out
        known, asked = _Table(len(wanted)), _Table(sum(len(shares(window)) for window in wanted))
        label = f"Listening to {windows[0].clip.unit}"
        for window, samples in zip(track(wanted, label), read_windows(wanted, rate), strict=True):
            outputs = pick(network.hear(samples), reads)
            known.add(pick(outputs, learns))
            for share in shares(window):
                length = round(share * hearing.window * rate)
                start = (window.group * 0.618) % 1 * max(len(samples) - length, 0)
                asked.add(outputs if share == 1 else pick(network.hear(samples[int(start) :][:length]), reads))
        references[name] = replace(normal_of([(window, {}) for window in wanted]), outputs=known.columns)
        if learns and name in replays:
            references[name] = normal_of([(w, pick(outputs, learns)) for w, outputs in replays[name](network)])
        queries[name] = asked.columns
        network.release()
    painter, shown = Painter(hearing.recorded_rate, hearing.window), sitters(windows)
    portraits = map(painter.paint, read_windows(shown, painter.rate))
    references[PORTRAITS] = normal_of(list(zip(shown, portraits, strict=True)))
    rows = normal_of([(window, {}) for window in held_out for _ in shares(window)])
    heard_shares = torch.tensor([share for window in held_out for share in shares(window)])
    return Evidence(references, queries, rows.groups, rows.domains, heard_shares, torch.zeros(0, dtype=torch.long))


class _Table:
    """Rows in place. Thousands of small tensors, kept between large passing ones, would fragment the heap."""

    def __init__(self, rows: int) -> None:
        self.rows, self.filled = rows, 0
        self.columns: Outputs = {}

    def add(self, row: Outputs) -> None:
        for name, value in row.items():
            if not self.filled:
                self.columns[name] = value.new_empty(self.rows, *value.shape[1:])
            self.columns[name][self.filled] = value[0]
        self.filled += 1


def pick(outputs: Outputs, names: Iterable[str]) -> Outputs:
    for name in names:
        if name not in outputs:
            raise unknown("network output", name, outputs)
    return {name: outputs[name] for name in sorted(names)}


def stack(rows: Sequence[Outputs]) -> Outputs:
    return {name: torch.cat([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def normal_of(heard: Sequence[tuple[Window, Outputs]], own_classes: Sequence[int] = ()) -> Normal:
    return Normal(
        stack([outputs for _, outputs in heard]),
        torch.tensor([window.group for window, _ in heard], dtype=torch.long),
        torch.tensor([window.clip.domain == "target" for window, _ in heard], dtype=torch.long),
        list(own_classes),
    )
