"""The options of a repair: an audit's, and the budget."""

from typing import Literal, Self

from pydantic import Field, model_validator

from steeraudit.errors import InputError
from steeraudit.settings import Settings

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
