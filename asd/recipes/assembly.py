"""From a plan's finished fits to a detector."""

from functools import partial

import torch

from asd.data import Unit, Window
from asd.data.splits import held_out_of
from asd.detector import Detector
from asd.detector.collection import Replay
from asd.detector.fitting import fit_section
from asd.detector.fusion import Leaf, Node, joined, rooted, snapshot_mean
from asd.detector.networks import StoredNetwork
from asd.parts import rebuild
from asd.recipes.plan import FixedLeaf, Plan, PlannedFusion, TrainedLeaf


def assemble(plan: Plan, false_alarm_rate: float, device: torch.device) -> Detector:
    """Fit each section's scorers and threshold.

    Args:
        plan: A plan whose fits are all done.
        false_alarm_rate: The share of normal recordings that may be flagged.
        device: Where the networks run.

    Returns:
        The detector.
    """
    sections = []
    for unit, windows in plan.windows.items():
        parts = _Parts(unit, windows, device)
        tree = rooted(parts.node(plan.trees[unit]))
        faults = [clip for clip in plan.known_faults if clip.unit == unit]
        failed = [
            isinstance(own, TrainedLeaf) and bool(own.fit.failure_to_learn()) for own in plan.trees[unit].leaves()
        ]
        sections.append(
            fit_section(
                tree,
                parts.networks,
                windows,
                parts.held_out,
                device,
                false_alarm_rate,
                parts.replays,
                tolerance=plan.tolerances[unit],
                known_faults=faults,
                not_learned=2 * sum(failed) > len(failed),
            )
        )
        for network in parts.networks.values():
            network.release()
    return Detector(sections, plan.record)


class _Parts:
    """Builds one section's tree, and collects the networks that it reads and the windows that none was trained on."""

    def __init__(self, unit: Unit, windows: list[Window], device: torch.device) -> None:
        self.unit, self.windows, self.held_out, self.device = unit, windows, windows, device
        self.networks: dict[str, StoredNetwork] = {}
        self.replays: dict[str, Replay] = {}

    def node(self, planned: PlannedFusion | FixedLeaf | TrainedLeaf) -> Node:
        if isinstance(planned, PlannedFusion):
            nodes = [self.node(part) for part in planned.parts]
            return joined(planned.name, nodes, planned.weights, method=planned.method, standardise=planned.standardise)
        if isinstance(planned, FixedLeaf):
            self.networks[planned.name] = planned.network()
            return Leaf(
                planned.name, planned.name, rebuild(planned.scorer), subsets=bool(planned.network().module.omitted)
            )
        return self._trained(planned)

    def _trained(self, planned: TrainedLeaf) -> Node:
        from asd.training.labels import own_classes

        fit, augmented = planned.fit, planned.augmented_references
        title = fit.name.replace("|", "_") + " augmented" * augmented
        snapshots = list(enumerate(fit.result.networks))[-(planned.last_epochs or 0) :]
        networks = {f"{title} {number}": network for number, network in snapshots}
        self.networks |= networks
        self.replays |= dict.fromkeys(networks if augmented else (), partial(fit.replay, self.unit, self.device))
        apart = set(held_out_of(self.windows, fit.result.trained_on or {}))
        self.held_out = [window for window in self.held_out if window in apart]
        return snapshot_mean(fit.name, networks, planned.scorer, own_classes(fit.classes, self.unit))
