"""The options that sweep, compare and repair add to an audit's."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.summary.comparison import Match

LETTERED_MAX_KL = 0.1
AUDIT_ONLY = (
    "adapter",
    "op",
    "method",
    "interventions",
    "alpha",
    "compare",
    "studies",
    "capability",
    "dry_run",
)


class SweepSettings(Settings):
    train_pairs: int | None = Field(32, ge=1)  # fixed, so that the vector that is audited is the one that was chosen
    validation_pairs: int = Field(16, ge=2)
    max_kl: float | None = Field(None, gt=0)  # nats per steered token, on unrelated text
    min_mass: float = Field(0.9, ge=0, le=1)  # as a share of the unsteered answer mass
    min_separation: float = Field(0.5, ge=0, le=1)

    @property
    def by_free_text(self) -> bool:
        return bool(self.scorer or self.judge)

    @model_validator(mode="before")
    @classmethod
    def _default_budget(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Free text has none: whether the replies stay coherent is the better measure there."""
        return given if given.get("scorer") or given.get("judge") else {"max_kl": LETTERED_MAX_KL} | given

    @model_validator(mode="after")
    def _sweepable(self) -> Self:
        if self.alpha is not None or self.multipliers:
            raise InputError("sweep chooses the dose. Give those to try as --doses X,Y, or leave them out.")
        if self.adapter or self.interventions:
            raise InputError("sweep needs a vector. For an adapter's doses, run `audit --studies dose`.")
        if self.method == "iti":
            raise InputError("ITI searches its own heads and strength. Run `audit --method iti`.")
        if self.dry_run:
            raise InputError("sweep has no dry run, since its work depends on what it finds. Try `audit --dry-run`.")
        if self.doses and not any(self.doses) and self.op != "clamp":
            raise InputError("--doses has only 0, which changes nothing. Give others, such as --doses 0.5,1,2.")
        return self


class CompareSettings(Settings):
    match: Match = "norm"
    max_kl: float | None = Field(None, gt=0)
    asking: bool = True

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        if self.max_kl and self.match not in ("kl", "best"):
            raise InputError("--max-kl sets the damage at which steers are compared. Add --match kl or --match best.")
        return self


class RepairSettings(Settings):
    train_pairs: int | None = Field(24, ge=1)
    validation_pairs: int = Field(12, ge=2)
    test_pairs: int | None = Field(16, ge=2)
    shuffled_controls: int = Field(0, ge=0, le=0)
    max_kl: float = Field(0.1, gt=0)  # nats per steered token, on unrelated text
    min_mass: float = Field(0.9, ge=0, le=1)  # as a share of the unsteered answer mass
    min_separation: float = Field(0.8, ge=0, le=1)
    steps: int = Field(16, ge=1)
    for_tool: Literal["llama.cpp"] | None = None

    @property
    def builds_vector(self) -> bool:
        """Even from a vector of the user's."""
        return True

    @property
    def tokens(self) -> str | None:
        """Those that every candidate must steer, if any are laid down."""
        return "all" if self.for_tool else self.at

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        for option in AUDIT_ONLY:
            value, default = getattr(self, option), Settings.model_fields[option].default
            if value is not None and (default is None or value != default):
                raise InputError(
                    f"repair builds and doses its own vector, and takes no `{option}`. "
                    "Leave it out, and give it to `audit --vector` afterwards."
                )
        if self.for_tool and self.at not in (None, "all"):
            raise InputError("llama.cpp steers every token. Leave out --at.")
        if self.for_tool and 0 in (self.layer or ()):
            raise InputError("llama.cpp cannot steer block 0. Start --layer at 1.")
        return self
