"""The networks' outputs for one section's normal windows. Calibration needs nothing else, so the audio can go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from asd.data import Window
from asd.nn import Outputs
from asd.scorers import References


@dataclass
class CalibrationSet:
    """References to fit scorers on, and held-out queries whose scores set the threshold."""

    references: dict[str, References]
    """Per network, the windows that scorers are fitted on."""
    queries: dict[str, Outputs]
    """Per network, the windows that no network was trained on."""
    groups: Tensor
    """Each query's group."""
    domains: Tensor
    """1 for each query of the target domain, else 0."""
    shares: Tensor
    """For each query, the share of the window's length that it covers."""
    taught: Tensor
    """The groups that the user added as false alarms. They are references, but no sample of normal scores."""

    @property
    def sampled(self) -> Tensor:
        """Which queries stand for normal clips of the usual length."""
        return (self.shares == 1) & ~torch.isin(self.groups, self.taught)

    def tensors(self) -> dict[str, Tensor]:
        """Flatten the set for saving.

        Returns:
            Every tensor under the key that it has in a detector's file.
        """
        flat = {"groups": self.groups, "domains": self.domains, "shares": self.shares, "taught": self.taught}
        for network, outputs in self.queries.items():
            flat |= {f"query|{network}|{name}": value for name, value in outputs.items()}
        for network, normal in self.references.items():
            flat |= {f"reference|{network}|{name}": value for name, value in normal.outputs.items()}
            flat |= {f"rows|{network}|groups": normal.groups, f"rows|{network}|domains": normal.domains}
        return flat

    @classmethod
    def from_tensors(cls, flat: Mapping[str, Tensor]) -> "CalibrationSet":
        """Undo `tensors`.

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
            network: References(nested["reference"][network], rows["groups"], rows["domains"], [])
            for network, rows in nested["rows"].items()
        }
        return cls(references, dict(nested["query"]), flat["groups"], flat["domains"], flat["shares"], flat["taught"])

    def without(self, groups: Tensor) -> "CalibrationSet":
        """Leave some groups out.

        Args:
            groups: The groups to drop from the references and the queries.

        Returns:
            The smaller set.
        """
        rows = ~torch.isin(self.groups, groups)
        references = {name: normal[~torch.isin(normal.groups, groups)] for name, normal in self.references.items()}
        queries = {name: {key: value[rows] for key, value in own.items()} for name, own in self.queries.items()}
        return CalibrationSet(
            references, queries, self.groups[rows], self.domains[rows], self.shares[rows], self.taught
        )

    def joined(self, other: "CalibrationSet") -> "CalibrationSet":
        """Add another set from the same networks.

        Args:
            other: A set whose groups differ from this one's.

        Returns:
            The rows of both.
        """
        ours, theirs = self.tensors(), other.tensors()
        return CalibrationSet.from_tensors({key: torch.cat([value, theirs[key]]) for key, value in ours.items()})


def references_of(windows: Sequence[Window], outputs: Outputs) -> References:
    """Attach the windows' groups and domains to their outputs.

    Args:
        windows: One for each row of the outputs.
        outputs: A network's outputs.

    Returns:
        What a scorer is fitted on.
    """
    groups = torch.tensor([window.group for window in windows], dtype=torch.long)
    return References(outputs, groups, torch.tensor([w.clip.domain == "target" for w in windows], dtype=torch.long), [])
