"""The options of a sweep: an audit's, and the budget."""

from typing import Any, Self

from pydantic import Field, model_validator

from steeraudit.errors import InputError
from steeraudit.settings import Settings

LETTERED_MAX_KL = 0.1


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
