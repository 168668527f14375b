"""From a plan's finished fits to a detector."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from asd.clips import Unit
from asd.detector import Detector
from asd.detector.evidence import Replay
from asd.detector.fusion import Fusion, Leaf, Node
from asd.detector.networks import StoredNetwork
from asd.detector.profile import Profile
from asd.errors import AsdError
from asd.nn import Extractor, Views
from asd.parts import check_registered, describe
from asd.recipes.objects import instantiate
from asd.recipes.plan import Plan
from asd.recipes.recipe import Score
from asd.recipes.settings import Settings, merge
from asd.scorers import Scorer


def check_parts(plan: Plan) -> None:
    """Refuse a mistyped or unregistered scorer before any training."""
    for system in plan.systems.values():
        for score in system.used_scores():
            if score.scorer:
                check_registered(describe(_scorer(score)))


def assemble(plan: Plan, false_alarm_rate: float) -> Detector:
    fixed: dict[str, StoredNetwork] = {}
    profiles = [_Assembly(plan, unit, fixed).profile(false_alarm_rate) for unit in plan.units]
    systems = {machine: system.model_dump(exclude_defaults=True) for machine, system in plan.systems.items()}
    return Detector(
        profiles, {"name": plan.recipe.name, "quick": plan.recipe.quick, "seed": plan.seed, "systems": systems}
    )


def snapshot_mean(
    name: str, networks: Mapping[str, StoredNetwork], scorer: Callable[[], Scorer], own_classes: Sequence[int]
) -> Node:
    """One scorer on each snapshot of a fit."""
    return _joined(name, [Leaf(key, key, scorer(), own_classes) for key in networks])


def rooted(node: Node) -> Fusion:
    """A tree gives one number per clip, even if its only scorer gives one per band."""
    return node if isinstance(node, Fusion) else Fusion(node.name, [node])


def _joined(name: str, nodes: Sequence[Node], weights: Sequence[float] | None = None, **how: object) -> Node:
    if len(nodes) > 1:
        return Fusion(name, nodes, weights, **how)  # type: ignore[arg-type]
    nodes[0].name = name
    return nodes[0]


def _scorer(score: Score) -> Scorer:
    assert score.scorer is not None
    return instantiate(Scorer, score.scorer, "scorer")


class _Assembly:
    """Builds one unit's tree, and collects the networks that it reads."""

    def __init__(self, plan: Plan, unit: Unit, fixed: dict[str, StoredNetwork]) -> None:
        self.plan, self.unit, self.fixed = plan, unit, fixed
        self.system, self.windows = plan.systems[unit.machine], plan.units[unit]
        self.unheard = set(self.windows)
        self.networks: dict[str, StoredNetwork] = {}
        self.replays: dict[str, Replay] = {}

    def profile(self, false_alarm_rate: float) -> Profile:
        tree = self._score(self.system.output)
        if tree is None:
            raise AsdError(f"{self.unit}: too few clips for any member of the recipe {self.plan.recipe.name}")
        unheard = [window for window in self.windows if window in self.unheard]
        return Profile.learn(rooted(tree), self.networks, self.windows, unheard, false_alarm_rate, self.replays)

    def _score(self, name: str) -> Node | None:
        score = self.system.scores[name]
        parts = [(self._score(part), weight) for part, weight in score.fuse.items() if weight]
        parts += [(node, 1.0) for member in score.members for node in self._member(member, score)]
        present = [(node, weight) for node, weight in parts if node is not None]
        if not present:
            return None
        nodes, weights = zip(*present, strict=True)
        return _joined(name, nodes, weights, method=score.method, standardise=score.standardise)

    def _member(self, name: str, score: Score) -> list[Node]:
        config = self.system.members[name].network
        if config is not None:
            self.networks[name] = self._fixed_network(name, config)
            return [Leaf(name, name, _scorer(score))]
        nodes = []
        for fit in self.plan.serving.get((self.unit, name), []):
            from asd.training.examples import own_classes

            trained, augmented = fit.result, score.references == "augmented"
            title = fit.name.replace("|", "_") + " augmented" * augmented
            snapshots = list(enumerate(trained.networks))[-(score.last_epochs or 0) :]
            networks = {f"{title} {number}": network for number, network in snapshots}
            self.networks |= networks
            self.replays |= dict.fromkeys(networks if augmented else (), partial(fit.replay, self.unit))
            self.unheard &= set(trained.unheard(self.windows))
            own = own_classes(trained.classes, self.unit)
            nodes.append(snapshot_mean(fit.name, networks, partial(_scorer, score), own))
        return nodes

    def _fixed_network(self, name: str, config: Settings) -> StoredNetwork:
        rate = self.plan.sample_rate(self.unit)
        if config.get("class_path") == f"asd.nn.{Views.__name__}":
            config = merge(config, {"init_args": {"sample_rate": rate}})
        key = json.dumps(config, sort_keys=True)
        if key not in self.fixed:
            self.fixed[key] = StoredNetwork.of(instantiate(Extractor, config, f"member {name}"))
        if (own := self.fixed[key].module.sample_rate) != rate:
            raise AsdError(f"the member {name} hears {own} Hz: set the recipe's sample_rate to that")
        return self.fixed[key]
