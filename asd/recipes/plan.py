"""Which fits a recipe needs on some data. Planning trains nothing and writes nothing."""

import json
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from asd.clips import Unit
from asd.errors import AsdError, Unsuitable
from asd.recipes.execution import Execution
from asd.recipes.recipe import Member, Recipe, System
from asd.recipes.settings import Settings, override
from asd.recordings import Window

if TYPE_CHECKING:
    from asd.recipes.fits import Fit

log = logging.getLogger(__name__)


class Plan:
    """Each machine's system, and for each unit and member the fits that serve it. Equal fits are one."""

    def __init__(self, recipe: Recipe, units: Mapping[Unit, Sequence[Window]], work: Path, seed: int = 0) -> None:
        self.recipe, self.units, self.work, self.seed = recipe, units, work.absolute(), seed
        self.systems = {unit.machine: recipe.system(unit.machine) for unit in units}
        self.serving: dict[tuple[Unit, str], list[Fit]] = {}
        self._fits: dict[str, Fit] = {}
        for unit in units:
            system = self.systems[unit.machine]
            for name, member in system.used_members().items():
                if member.model:
                    self._serve(system, name, unit)

    @property
    def fits(self) -> list["Fit"]:
        """Pre-training comes before the fits that use it."""
        return list(self._fits.values())

    def sample_rate(self, unit: Unit) -> int:
        """The recipe's rate, or else the audio's own. Trained networks may span units, so they take the lowest."""
        among = self.units if any(key[0] == unit for key in self.serving) else [unit]
        return self.systems[unit.machine].sample_rate or min(self.units[u][0].hearing.recorded_rate for u in among)

    def bytes_needed(self) -> int:
        """For the missing fits, and for the checkpoint that one of them is replacing at any time."""
        sizes = [fit.size[1] for fit in self.fits if not fit.done]
        return sum(sizes) + max(sizes, default=0)

    def bytes_free(self) -> int:
        return shutil.disk_usage(next(folder for folder in [self.work, *self.work.parents] if folder.exists())).free

    def run(self, execution: Execution) -> None:
        """Do the fits that are missing."""
        if not self.fits:
            return
        needed, free = self.bytes_needed(), self.bytes_free()
        if needed > free:
            raise AsdError(f"{self.work}: the fits need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")
        from asd.training.tracking import check_trackers

        check_trackers(execution.track)
        log.info("%d of %d fits are already done in %s", sum(f.done for f in self.fits), len(self.fits), self.work)
        if any(fit.pretraining for fit in self.fits):
            log.warning("No published SSAST model is named (--encoder), so one is pre-trained on the training clips.")
        tracking = {"track": list(execution.track), "group": f"{self.recipe.name}-{self.work.name}"}
        failures = []
        for wave in ([f for f in self.fits if not f.pretraining], [f for f in self.fits if f.pretraining]):
            ready = [fit for fit in wave if not fit.done and (not fit.pretraining or fit.pretraining.done)]
            failures += execution.run([fit.write(tracking) for fit in ready])
        if failures:
            heading = f"{len(failures)} of {len(self.fits)} fits failed; the same command does only what is missing:"
            raise AsdError("\n  ".join([heading, *failures]))

    def _serve(self, system: System, name: str, unit: Unit) -> None:
        """A member with `min_clips` is left out where the data does not suit it; any other must be suited."""
        least = system.member(name).min_clips
        self.serving[unit, name] = []
        try:
            if len({window.group for window in self.units[unit]}) < least:
                raise Unsuitable(f"it needs {least} clips to help")
            self.serving[unit, name] = list(self._plan_member(system, name, unit))
        except Unsuitable as error:
            if not least:
                cause = f"the recipe {self.recipe.name} does not suit {unit.machine}: {error}"
                raise AsdError(f"{cause}. {self._advice(unit)}") from None
            log.warning("%s: the member %s is left out: %s.", unit, name, error)
            del self.serving[unit, name]

    def _plan_member(self, system: System, name: str, unit: Unit) -> Iterator["Fit"]:
        from asd.recipes.fits import Fit

        member = system.member(name)
        scope = {"all": (), "machine": unit[:1]}.get(member.per, unit)
        pretraining = next(self._plan_member(system, member.pretrainer, unit)) if member.pretrainer else None
        for attribute in self._attributes(unit) if member.per == "attribute" else [None]:
            config = self._config(system, member, unit, scope, attribute)
            key = json.dumps([config, pretraining and pretraining.folder.name], sort_keys=True)
            if key not in self._fits:
                title = " ".join([name, *scope, *filter(None, [attribute])])
                self._fits[key] = Fit(title, config, self.units, self.work, pretraining)
            yield self._fits[key]

    def _config(
        self, system: System, member: Member, unit: Unit, scope: Sequence[str], attribute: str | None
    ) -> Settings:
        hearing = self.units[unit][0].hearing
        changes: Settings = {f"data.{key}": value for key, value in zip(("machine", "section"), scope, strict=False)}
        changes |= {"data.channel": hearing.channel, "data.window": system.window}
        changes["trainer.devices"] = member.trainer.get("devices", 1)
        if not isinstance(changes["trainer.devices"], int):
            raise AsdError(f"recipe {self.recipe.name}: trainer.devices is the number of devices for one fit")
        if attribute:
            changes["model.attribute"] = attribute
        frontend = (member.model or {}).get("init_args", {}).get("frontend")
        if frontend:
            inner = "spectrogram." if "spectrogram" in frontend.get("init_args", {}) else ""
            changes[f"model.frontend.{inner}sample_rate"] = self.sample_rate(unit)
        config = {"seed_everything": self.seed, **member.model_dump(include={"model", "data", "trainer"})}
        return override({"members": {"fit": config}}, changes)["members"]["fit"]

    def _attributes(self, unit: Unit) -> list[str]:
        from asd.training.examples import varied_attributes

        if not (names := list(varied_attributes(self.units[unit]))):
            raise Unsuitable(f"section {unit.section} has no attribute with more than one value")
        return names

    def _advice(self, unit: Unit) -> str:
        from asd.training.examples import varied_attributes

        sections = [windows for other, windows in self.units.items() if other.machine == unit.machine]
        fitting = ["default", *["acic"] * all(map(varied_attributes, sections)), *["wang2022"] * (len(sections) > 1)]
        return f"Recipes that suit it: {', '.join(name for name in fitting if name != self.recipe.name)}"
