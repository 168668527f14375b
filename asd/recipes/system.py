"""The checked form of a recipe for one machine: its members, and the scores that are made of them."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from asd.audio import MAX_RATE, MIN_RATE
from asd.detector.perturbations import Tolerance
from asd.errors import AsdError, unknown
from asd.settings import Settings, changed

_MEMBER_PREFIX = "member:"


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
    """Leave the member out of sections with fewer clips, or that do not suit it."""
    takes: Literal["audio", "features"] | None = None
    """Leave the member out unless the clips are of this kind."""
    pseudo_attributes: NonNegativeInt = 0
    """Give each section in which no attribute varies up to this many classes, by clustering its clips."""
    network: Settings | None = None
    model: Settings | None = None
    data: Settings = {}
    trainer: Settings = {}
    encoder_from: str | None = None
    """The member that pre-trains this one's encoder. A recipe may write it as `model.encoder: member:NAME`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.network is None) == (self.model is None):
            raise ValueError("give either `network`, or a fit's `config` or `model`")
        if not isinstance(self.trainer.get("devices", 1), int):
            raise ValueError("trainer.devices is the number of devices for one fit")
        encoder = (self.model or {}).get("init_args", {}).get("encoder")
        if self.model and str(encoder).startswith(_MEMBER_PREFIX):
            self.encoder_from = encoder.removeprefix(_MEMBER_PREFIX)
            self.model = changed(self.model, {"encoder": None})
        return self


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
    noise_channel: NonNegativeInt | Literal["auto"] | None = "auto"
    tolerance: Tolerance | None = None
    members: dict[str, Member]
    scores: dict[str, Score]
    output: str

    def used_scores(self, name: str | None = None, above: tuple[str, ...] = ()) -> Iterator[Score]:
        """Walk the scores that reach the output with a weight above 0.

        Args:
            name: The score to start from. By default it is the output.
            above: The scores that led here.

        Yields:
            That score, and those below it.
        """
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
        """Find the members that the used scores read.

        Returns:
            Those members by name.
        """
        return {name: self.member(name) for score in self.used_scores() for name in score.members}

    def member(self, name: str) -> Member:
        """Look a member up.

        Args:
            name: Its name.

        Returns:
            The member.
        """
        if name not in self.members:
            raise unknown("member", name, self.members)
        return self.members[name]
