"""The networks' outputs for one section's normal windows. Calibration needs only these, not the audio."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import torch
from torch import Tensor

from asd.data import Window
from asd.detector.perturbations import Kind
from asd.nn import Outputs
from asd.scorers import References


def _none() -> Tensor:
    return torch.zeros(0, dtype=torch.long)


@dataclass
class CalibrationSet:
    """References to fit scorers on, and held-out queries whose scores set the threshold and test it."""

    references: dict[str, References]
    """Per network, the windows that scorers are fitted on."""
    queries: dict[str, Outputs]
    """Per network, the windows that no network was trained on, and changed copies of some."""
    groups: Tensor
    """Each query's group."""
    domains: Tensor
    """1 for each query of the target domain, else 0."""
    shares: Tensor
    """For each query, the share of the window's length that it covers."""
    windows: Tensor
    """The number of each query's window."""
    kinds: Tensor
    """What was done to each query, as a `Kind`."""
    levels: Tensor
    """For each query with an added fault, that fault's level in dB."""
    taught: Tensor = field(default_factory=_none)
    """The windows that the user added as false alarms. They are references, but no sample of normal scores."""
    trusted: Tensor = field(default_factory=_none)
    """The windows that are labelled as a rare condition, and so are never outliers."""
    stopped: Tensor = field(default_factory=_none)
    """The windows in which the machine was off. They are always left out."""
    faults: dict[str, Outputs] = field(default_factory=dict)
    """Per network, the windows of labelled anomalies. They measure the detector and change nothing in it."""
    fault_clips: Tensor = field(default_factory=_none)
    """For each of those windows, the number of its clip."""
    fault_seconds: Tensor = field(default_factory=lambda: torch.zeros(0))
    """The length of each of those windows."""

    @property
    def unchanged(self) -> Tensor:
        """Which queries are whole windows as they were recorded."""
        return (self.shares == 1) & (self.kinds == Kind.UNCHANGED)

    def sampled(self, excluded: Tensor) -> Tensor:
        """Find the queries that stand for new normal clips, of any length or kind.

        Args:
            excluded: The windows that are left out.

        Returns:
            Whether each query comes from a window that is neither left out nor among `taught`.
        """
        return ~torch.isin(self.windows, torch.cat([excluded, self.taught]))

    def tensors(self) -> dict[str, Tensor]:
        """Flatten the set for saving.

        Returns:
            Every tensor under the key that it has in a detector's file.
        """
        flat = {own.name: value for own in fields(self) if isinstance(value := getattr(self, own.name), Tensor)}
        references = {network: normal.outputs for network, normal in self.references.items()}
        for kind, by_network in ("query", self.queries), ("fault", self.faults), ("reference", references):
            flat |= {f"{kind}|{net}|{name}": value for net, own in by_network.items() for name, value in own.items()}
        for network, normal in self.references.items():
            flat |= {f"rows|{network}|{name}": getattr(normal, name) for name in ("groups", "domains", "windows")}
        return flat

    @classmethod
    def from_tensors(cls, flat: Mapping[str, Tensor]) -> "CalibrationSet":
        """Undo `tensors`. Format 1 does not number its windows, so there the groups stand for them.

        Args:
            flat: What `tensors` gave.

        Returns:
            The set.
        """
        nested: dict[str, dict[str, Outputs]] = defaultdict(lambda: defaultdict(dict))
        for key, value in flat.items():
            if "|" in key:
                kind, network, name = key.split("|", 2)
                nested[kind][network][name] = value
        references = {
            net: References(nested["reference"][net], r["groups"], r["domains"], [], r.get("windows", r["groups"]))
            for net, r in nested["rows"].items()
        }
        groups = flat["groups"]
        plain = {"windows": groups, "kinds": torch.zeros_like(groups), "levels": torch.zeros(len(groups))}
        plain |= {key: value for key, value in flat.items() if "|" not in key}
        return cls(references, dict(nested["query"]), faults=dict(nested["fault"]), **plain)

    def with_queries(self, rows: Tensor) -> "CalibrationSet":
        """Keep some of the queries.

        Args:
            rows: Whether each query stays.

        Returns:
            The smaller set.
        """
        queries = {network: {name: value[rows] for name, value in own.items()} for network, own in self.queries.items()}
        per_query = {n: getattr(self, n)[rows] for n in ("groups", "domains", "shares", "windows", "kinds", "levels")}
        return replace(self, queries=queries, **per_query)

    def joined(self, other: "CalibrationSet") -> "CalibrationSet":
        """Add another set from the same networks.

        Args:
            other: A set whose groups and windows differ from this one's.

        Returns:
            The rows of both.
        """
        ours, theirs = self.tensors(), other.tensors()
        return CalibrationSet.from_tensors({k: torch.cat([v, theirs.get(k, v[:0])]) for k, v in ours.items()})


def references_of(windows: Sequence[Window], outputs: Outputs) -> References:
    """Attach the windows' groups, domains and numbers to their outputs.

    Args:
        windows: One for each row of the outputs.
        outputs: A network's outputs.

    Returns:
        What a scorer is fitted on.
    """
    rows = [[window.group, window.clip.domain == "target", window.number] for window in windows]
    groups, domains, numbers = torch.tensor(rows, dtype=torch.long).reshape(-1, 3).T.contiguous()
    return References(outputs, groups, domains, [], numbers)
