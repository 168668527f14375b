"""Recipes: YAML files that list members and say how their scores are fused."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, model_validator

from asd.audio import MAX_RATE, MIN_RATE
from asd.errors import AsdError, unknown
from asd.files import StrPath
from asd.recipes import settings
from asd.recipes.settings import Settings

_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""A wheel carries the checkout's `configs/` inside the package."""

MEMBER_PREFIX = "member:"
"""Marks an encoder that another member pre-trains."""


class _Strict(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if isinstance(content, dict) and (extra := [key for key in content if key not in cls.model_fields]):
            raise ValueError(unknown("key", extra[0], cls.model_fields))
        return content


class Member(_Strict):
    """An `asd fit` config and what it is repeated over, or a network that needs no training."""

    per: Literal["all", "machine", "section", "attribute"] = "machine"
    min_clips: int = 0
    network: Settings | None = None
    model: Settings | None = None
    data: Settings = {}
    trainer: Settings = {}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.network is None) == (self.model is None):
            raise ValueError("give either `network`, or a fit's `config` or `model`")
        return self

    @property
    def pretrainer(self) -> str | None:
        encoder = (self.model or {}).get("init_args", {}).get("encoder")
        return encoder.removeprefix(MEMBER_PREFIX) if str(encoder).startswith(MEMBER_PREFIX) else None


class Score(_Strict):
    """One scorer averaged over some members, or a fusion of other scores."""

    members: list[str] = []
    scorer: Settings | None = None
    references: Literal["clean", "augmented"] = "clean"
    last_epochs: PositiveInt | None = None
    fuse: dict[str, NonNegativeFloat] = {}
    method: Literal["mean", "soft_max"] = "mean"
    standardise: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.members and self.scorer) == any(self.fuse.values()):
            raise ValueError("give either `members` and a `scorer`, or `fuse` with some weight above 0")
        return self


class System(_Strict):
    """A recipe as it stands for one machine."""

    summary: str = ""
    needs: str = ""
    sample_rate: int | None = Field(None, ge=MIN_RATE, le=MAX_RATE)
    window: PositiveFloat | None = None
    members: dict[str, Member]
    scores: dict[str, Score]
    output: str

    def used_scores(self, name: str | None = None, above: tuple[str, ...] = ()) -> Iterator[Score]:
        """The scores that reach the output with a weight above 0."""
        name = name or self.output
        if name not in self.scores:
            raise unknown("score", name, self.scores)
        if name in above:
            raise AsdError(f"the score '{name}' is fused into itself")
        yield self.scores[name]
        for part, weight in self.scores[name].fuse.items():
            if weight:
                yield from self.used_scores(part, (*above, name))

    def used_members(self) -> dict[str, Member]:
        return {name: self.member(name) for score in self.used_scores() for name in score.members}

    def member(self, name: str) -> Member:
        if name not in self.members:
            raise unknown("member", name, self.members)
        return self.members[name]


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
        variant: str | None = None,
        quick: bool = False,
        encoder: str | None = None,
    ) -> "Recipe":
        """`name` is a shipped recipe or a file. `encoder` takes the place of the one that the recipe would use."""
        content = _read(_find(str(name), "recipes", Path()), ())
        variants = content.pop("variants", {})
        if variant is not None:
            if variant not in variants:
                raise unknown(f"variant of {name}", variant, variants)
            content = settings.merge(content, variants[variant])
        places = content.pop("encoder_settings", [])
        if encoder and not places:
            raise AsdError(f"the recipe {name} has no pre-trained encoder to replace")
        changes = {**dict.fromkeys(places if encoder else [], encoder), **(changes or {})}
        recipe = cls(Path(name).stem if Path(name).suffix else str(name), content, changes, quick)
        for machine in [None, *content.get("machines", {})]:
            recipe.system(machine)
        return recipe

    def system(self, machine: str | None = None) -> System:
        """The recipe, then the machine's own settings, then the trial's, then the user's."""
        content = {key: value for key, value in self.content.items() if key not in ("machines", "quick")}
        try:
            for name, own in self.content.get("machines", {}).items():
                if str(name).lower() == str(machine).lower():
                    content = settings.override(content, own, strict=False)
            if self.quick:
                content = settings.override(content, self.content.get("quick", {}), strict=False)
            system = System.model_validate(settings.override(content, self.changes))
            system.used_members()
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "top level"
            raise AsdError(f"recipe {self.name}: {where}: {problem['msg'].removeprefix('Value error, ')}") from None
        except (AsdError, AttributeError) as error:
            raise AsdError(f"recipe {self.name}: {error}") from None
        return system


def shipped() -> list[str]:
    return sorted(path.stem for path in (CONFIGS / "recipes").glob("*.yaml"))


def summary(name: str) -> tuple[str, str, str]:
    """What a shipped recipe is, what it needs, and its variants."""
    content = _read(_find(name, "recipes", CONFIGS), ())
    return content["summary"], content["needs"], ", ".join(content.get("variants", {}))


def _find(name: str, kind: str, beside: Path) -> Path:
    """A file beside the recipe that names it, or a shipped one."""
    for path in beside / name, CONFIGS / name, CONFIGS / kind / f"{name}.yaml":
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
            return path
    if Path(name).suffix:
        raise AsdError(f"{beside / name}: no such YAML file")
    raise unknown(kind.removesuffix("s"), name, (path.stem for path in (CONFIGS / kind).glob("*.yaml")))


def _read(path: Path, above: tuple[Path, ...]) -> Settings:
    if path.resolve() in above:
        raise AsdError(f"{path}: the recipe includes itself")
    own = settings.read(path)
    content: Settings = {}
    includes = own.pop("include", [])
    for name in includes if isinstance(includes, list) else [includes]:
        included = _read(_find(str(name), "recipes", path.parent), (*above, path.resolve()))
        content = settings.merge(content, included)
    members = own.get("members", {})
    for name, member in members.items() if isinstance(members, dict) else ():
        if isinstance(member, dict) and "config" in member:
            config = settings.read(_find(str(member.pop("config")), "models", path.parent))
            fit = {key: config[key] for key in ("model", "data", "trainer") if key in config}
            changes = {f"members.{name}.{key}": value for key, value in member.items()}
            members[name] = settings.override({"members": {name: fit}}, changes)["members"][name]
    return settings.merge(content, own)
