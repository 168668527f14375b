"""Recipes: YAML files that list members and say how their scores are fused."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from asd import settings, shipped
from asd.errors import AsdError, unknown
from asd.files import StrPath
from asd.recipes.system import System
from asd.settings import Settings
from asd.shipped import CONFIGS

_FIT_KEYS = ("model", "data", "trainer")
_QUICK = {"trainer.max_epochs": 2, "data.min_batches": 1}  # for a recipe that has no `quick` of its own


@dataclass(frozen=True)
class Recipe:
    """A recipe's file with its includes and configs read in, and the user's changes to it."""

    name: str
    content: Settings
    changes: Mapping[str, Any] = field(default_factory=dict)
    quick: bool = False

    @classmethod
    def load(
        cls,
        name: StrPath = "default",
        changes: Mapping[str, Any] | None = None,
        variant: str | Sequence[str] | None = None,
        quick: bool = False,
        encoder: str | None = None,
    ) -> "Recipe":
        """Read and check a recipe.

        Args:
            name: A shipped recipe's name, or a YAML file.
            changes: New values by dotted name, as `--set` takes them.
            variant: One or more of the recipe's variants.
            quick: Shrink the networks and epochs, for a trial.
            encoder: A pre-trained model in place of the one that the recipe would use.

        Returns:
            The recipe.
        """
        content = _read(shipped.find(str(name), "recipes"))
        content.setdefault("quick", dict(_QUICK))
        variants = content.pop("variants", {})
        for chosen in [variant] if isinstance(variant, str) else variant or []:
            if chosen not in variants:
                raise unknown(f"variant of {name}", chosen, variants)
            dotted = {key: value for key, value in variants[chosen].items() if "." in key}
            partial = {key: value for key, value in variants[chosen].items() if key not in dotted}
            content = override(settings.merge(content, partial), dotted, strict=False)
        places = content.pop("encoder_settings", [])
        if encoder and not places:
            raise AsdError(f"the recipe {name} has no pre-trained encoder to replace")
        changes = {**dict.fromkeys(places if encoder else [], encoder), **(changes or {})}
        recipe = cls(Path(name).stem if Path(name).suffix else str(name), content, changes, quick)
        known = {*System.model_fields, *_FIT_KEYS}
        if extra := {key.split(".")[0] for key in changes} - known:
            raise AsdError(f"recipe {recipe.name}: {unknown('key', min(extra), known)}")
        for machine in [None, *content.get("machines", {})]:
            recipe.system(machine)
        return recipe

    @property
    def is_trial(self) -> bool:
        """Whether the fits are cut short, by `quick` or because `asd tune --quick` wrote the file."""
        return self.quick or bool(self.content.get("trial"))

    def system(self, machine: str | None = None) -> System:
        """Apply the machine's own settings, then the trial's, and then the user's.

        Args:
            machine: A machine's name, or None for one that has no settings of its own.

        Returns:
            The checked members and scores for that machine.
        """
        content = {key: value for key, value in self.content.items() if key not in ("machines", "quick", "trial")}
        try:
            for name, own in self.content.get("machines", {}).items():
                if str(name).lower() == str(machine).lower():
                    content = override(content, own, strict=False)
            if self.quick:
                content = override(content, self.content.get("quick", {}), strict=False)
            system = System.model_validate(override(content, self.changes))
            system.used_members()
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "top level"
            raise AsdError(f"recipe {self.name}: {where}: {problem['msg'].removeprefix('Value error, ')}") from None
        except (AsdError, AttributeError) as error:
            raise AsdError(f"recipe {self.name}: {error}") from None
        return system


def override(recipe: Settings, changes: Mapping[str, Any], strict: bool = True) -> Settings:
    """Set dotted names such as `members.binary-*.model.mixup.alpha`.

    A name that starts with `model`, `data` or `trainer` is for every trained member.

    Args:
        recipe: A recipe's content. It is not modified.
        changes: The new values, by dotted name. `*` matches members or scores.
        strict: Refuse a member or score that the recipe lacks, instead of passing over it.

    Returns:
        The changed copy.
    """
    recipe = copy.deepcopy(recipe)
    for name, value in changes.items():
        keys = ["members", "*"] * (name.split(".")[0] in _FIT_KEYS) + name.split(".")
        if keys[0] not in ("members", "scores") or len(keys) < 3:
            recipe = settings.changed(recipe, {name: value})
            continue
        entries = recipe.get(keys[0], {})
        known = [key for key, entry in entries.items() if keys[2] not in _FIT_KEYS or entry.get("model")]
        matches = [key for key in known if fnmatchcase(key, keys[1])]
        if strict and not matches:
            raise AsdError(f"{name}: {unknown('entry of ' + keys[0], keys[1], known)}")
        for key in matches:
            entries[key] = settings.changed(entries[key], {".".join(keys[2:]): value})
    return recipe


def summary(name: str) -> tuple[str, str, str]:
    """Describe a shipped recipe.

    Args:
        name: Its name.

    Returns:
        What it is, what it needs, and its variants.
    """
    content = _read(CONFIGS / "recipes" / f"{name}.yaml")
    return content["summary"], content["needs"], ", ".join(content.get("variants", {}))


def _read(path: Path) -> Settings:
    content: Settings = {}
    for layer in shipped.layers(path, "recipes"):
        own = {key: value for key, value in settings.read(layer).items() if key != "include"}
        members = own.get("members", {})
        for name, member in members.items() if isinstance(members, dict) else ():
            if isinstance(member, dict) and "config" in member:
                config = shipped.read_config(shipped.find(str(member.pop("config")), "models", layer.parent))
                members[name] = settings.changed({key: config[key] for key in _FIT_KEYS if key in config}, member)
        content = settings.merge(content, own)
    return content
