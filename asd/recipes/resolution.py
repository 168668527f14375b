"""Resolving a recipe against some data, once. What comes after works with the typed plan alone."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from asd.audio import FRAME_RATE, FeatureSettings
from asd.data import Unit, Window
from asd.data.attributes import varied_attributes
from asd.detector.networks import StoredNetwork
from asd.errors import AsdError, UnsuitableDataError
from asd.nn import Extractor, RobustViews, Views
from asd.parts import Description, describe
from asd.recipes.objects import instantiate
from asd.recipes.plan import FixedLeaf, Plan, PlannedFusion, TrainedLeaf
from asd.recipes.recipe import Recipe
from asd.recipes.system import Member, Score
from asd.registry import public_name
from asd.scorers import Scorer
from asd.settings import Settings, changed

if TYPE_CHECKING:
    from asd.recipes.fits import Fit

log = logging.getLogger(__name__)


def resolve(recipe: Recipe, windows: dict[Unit, list[Window]], work: Path, seed: int = 0) -> Plan:
    """Check every setting against the data, and list the fits.

    Args:
        recipe: The recipe with the user's changes.
        windows: The normal windows of each machine and section.
        work: The folder of the fits.
        seed: The fits' seed.

    Returns:
        The plan.
    """
    resolver = _Resolver(recipe, windows, work.absolute(), seed)
    trees = {unit: resolver.tree(unit) for unit in windows}
    for note in resolver.notes:
        log.warning(note)
    systems = {machine: system.model_dump(exclude_defaults=True) for machine, system in resolver.systems.items()}
    record = {"name": recipe.name, "quick": recipe.is_trial, "seed": seed, "systems": systems}
    return Plan(
        windows,
        trees,
        {unit: resolver.systems[unit.machine].tolerance for unit in windows},
        list(resolver.fits.values()),
        resolver.work,
        record,
    )


class _Resolver:
    def __init__(self, recipe: Recipe, windows: dict[Unit, list[Window]], work: Path, seed: int) -> None:
        self.name, self.windows, self.work, self.seed = recipe.name, windows, work, seed
        self.systems = {machine: recipe.system(machine) for machine in dict.fromkeys(unit.machine for unit in windows)}
        self.kind = "features" if isinstance(next(iter(windows.values()))[0].audio, FeatureSettings) else "audio"
        self.fits: dict[str, Fit] = {}
        self.fixed: dict[str, Callable[[], StoredNetwork]] = {}
        self.notes: dict[str, None] = {}
        self.labelled: dict[int, Mapping[Unit, Sequence[Window]]] = {0: windows}

    def tree(self, unit: Unit) -> PlannedFusion:
        system = self.systems[unit.machine]
        members = {
            name: member for name, member in system.used_members().items() if self._takes_the_clips(name, member)
        }
        trained = {name: self._fits_if_suited(name, unit) for name, member in members.items() if member.model}
        rate = self._sample_rate(unit, any(trained.values()))
        fixed = {name: self._fixed(name, member.network, rate) for name, member in members.items() if member.network}

        def fusion(name: str) -> PlannedFusion:
            score = system.scores[name]
            parts: list[tuple[PlannedFusion | FixedLeaf | TrainedLeaf, float]] = []
            parts += [(own, weight) for part, weight in score.fuse.items() if weight and (own := fusion(part)).parts]
            for member in score.members:
                parts += [(FixedLeaf(member, fixed[member], _scorer(score)), 1.0)] if member in fixed else []
                parts += [(self._trained_leaf(fit, score, unit), 1.0) for fit in trained.get(member, [])]
            nodes, weights = [part for part, _ in parts], [weight for _, weight in parts]
            return PlannedFusion(name, nodes, weights, score.method, score.standardise)

        if not (tree := fusion(system.output)).parts:
            raise AsdError(f"{unit}: no member of the recipe {self.name} suits these clips. {self._advice(unit)}")
        return tree

    def _takes_the_clips(self, name: str, member: Member) -> bool:
        if member.takes == "audio" and self.kind == "features":
            self.notes[f"The clips are features, so the member {name} is left out: it needs audio."] = None
        return member.takes in (None, self.kind)

    def _sample_rate(self, unit: Unit, trained: bool) -> int:
        """Take the recipe's rate, or else the audio's. Trained networks may span sections, so they get the lowest."""
        if self.kind == "features":
            return FRAME_RATE
        lowest = min(self.windows[other][0].audio.recorded_rate for other in (self.windows if trained else [unit]))
        return self.systems[unit.machine].sample_rate or lowest

    def _fixed(self, name: str, config: Settings, rate: int) -> Callable[[], StoredNetwork]:
        if config.get("class_path") in (public_name(Views), public_name(RobustViews)) and self.kind == "audio":
            config = changed(config, {"sample_rate": rate})
        key = json.dumps([config, rate], sort_keys=True)
        return self.fixed.setdefault(key, cache(partial(_fixed_network, name, config, rate)))

    def _trained_leaf(self, fit: "Fit", score: Score, unit: Unit) -> TrainedLeaf:
        scorer = _scorer(score)
        try:
            fit.check_scorer(scorer, unit)
        except AsdError as error:
            raise AsdError(f"recipe {self.name}: {fit.name}: {error}") from None
        return TrainedLeaf(fit, scorer, score.references == "augmented", score.last_epochs)

    def _fits_if_suited(self, name: str, unit: Unit) -> list["Fit"]:
        """A member with `min_clips` is left out where the data does not suit it; any other must be suited."""
        least = self.systems[unit.machine].member(name).min_clips
        try:
            if (count := len({window.recording.digest for window in self.windows[unit]})) < least:
                raise UnsuitableDataError(f"it needs {least} clips to help, and there are {count}")
            return self._fits(name, unit)
        except UnsuitableDataError as error:
            if not least:
                cause = f"the recipe {self.name} does not suit {unit.machine}: {error}"
                raise AsdError(f"{cause}. {self._advice(unit)}") from None
            self.notes[f"{unit}: the member {name} is left out: {error}."] = None
            return []

    def _fits(self, name: str, unit: Unit) -> list["Fit"]:
        from asd.recipes.fit_config import FitConfig
        from asd.recipes.fits import Fit
        from asd.training.labels import Scope

        system, found = self.systems[unit.machine], []
        member, pretraining = system.member(name), None
        if member.encoder_from and self._takes_the_clips(member.encoder_from, system.member(member.encoder_from)):
            (pretraining,) = self._fits(member.encoder_from, unit)
        scope = Scope(*{"all": (), "machine": unit[:1]}.get(member.per, unit))
        rate = self._sample_rate(unit, True) if self.kind == "audio" else None
        audio = rate, self.windows[unit][0].audio.channel, system.noise_channel, system.window
        windows = self._labelled(member.pseudo_attributes)
        for attribute in _attributes(windows[unit]) if member.per == "attribute" else [None]:
            config = FitConfig.of(name, member, scope, attribute, audio, self.seed)
            key = f"{config.key} {member.pseudo_attributes} {pretraining and pretraining.folder.name}"
            if key not in self.fits:
                self.fits[key] = Fit(config, windows, self.work, pretraining)
            found.append(self.fits[key])
        return found

    def _labelled(self, clusters: int) -> Mapping[Unit, Sequence[Window]]:
        """Only fits get the clusters. Calibration would take a small cluster of faulty clips for a rare condition."""
        if clusters not in self.labelled:
            from asd.recipes.pseudo_attributes import with_pseudo_attribute

            self.labelled[clusters] = {unit: with_pseudo_attribute(own, clusters) for unit, own in self.windows.items()}
            for unit in (unit for unit, own in self.labelled[clusters].items() if own is not self.windows[unit]):
                self.notes[f"{unit} has no attribute that varies, so clusters of its clips serve as classes."] = None
        return self.labelled[clusters]

    def _advice(self, unit: Unit) -> str:
        sections = [windows for other, windows in self.windows.items() if other.machine == unit.machine]
        has_attributes = all(varied_attributes(window.clip for window in windows) for windows in sections)
        fitting = ["default", *["acic"] * has_attributes, *["wang2022"] * (len(sections) > 1)]
        return f"Recipes that suit it: {', '.join(name for name in fitting if name != self.name)}, among others"


def _attributes(windows: Sequence[Window]) -> list[str]:
    if not (names := list(varied_attributes(window.clip for window in windows))):
        raise UnsuitableDataError(f"section {windows[0].clip.unit.section} has no attribute with more than one value")
    return names


def _scorer(score: Score) -> Description:
    return _described_scorer(json.dumps(score.scorer))


@cache
def _described_scorer(config: str) -> Description:
    return describe(instantiate(Scorer, json.loads(config), "scorer"))


def _fixed_network(name: str, config: Settings, rate: int) -> StoredNetwork:
    network = StoredNetwork.of(instantiate(Extractor, config, f"member {name}"))
    if (own := network.module.sample_rate) != rate:
        if FRAME_RATE in (own, rate):
            raise AsdError(f"the member {name} needs {'audio' if rate == FRAME_RATE else 'features'}")
        raise AsdError(f"the member {name} takes {own} Hz: set the recipe's sample_rate to that")
    return network
