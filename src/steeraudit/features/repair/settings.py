"""The options of `repair`."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from steeraudit.core.command_settings import MIN_MASS, MIN_SEPARATION, SEARCH
from steeraudit.core.option_values import PairsToTest
from steeraudit.core.settings import SIZE, Settings, flag, option
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM
from steeraudit.errors import InputError


class RepairSettings(Settings):
    COMMAND = "repair"
    ABOUT = "Search for a vector that follows meaning, and audit it under encodings that the search never saw."
    EVERYDAY = (
        *("task", "text", "label", "contrast", "train_pairs", "test_pairs", "vector", "layer", "at", "system"),
        *("scorer", "max_kl", "steps", "for_tool", "dtype", "require"),
    )
    SEARCHES_LAYERS = True
    LAYER_IS_THE_METHODS = False  # the baseline is CAA as it is usually built
    READS = (
        *("layer", "vector", "neutral_text", "instruction", "vector_format", "row", "transfer"),
        *("max_kl", "min_mass", "min_separation", "steps", "for_tool"),
    )
    NOT_TAKEN: ClassVar = {
        name: f"repair builds and doses its own vector, and takes no `{name}`. "
        "Leave it out, and give it to `audit --vector` afterwards."
        for name in (
            *("adapter", "op", "method", "iti_scaling", "interventions", "alpha", "doses"),
            *("trait", "opposite", "prompts", "against"),
            *("compare", "studies", "capability", "encodings", "localising_pairs", "dry_run"),
            *("check_set", "exempt", "max_loss", "thinking"),
        )
    }
    HELP: ClassVar = {
        "layer": "Layers to steer. Default: 38 to 83% depth.",
        "vector": "A vector of yours, to clean and to start from.",
        "scorer": "Fit and test in free text too, as `audit` scores it.",
    }

    train_pairs: int | None = option(SIZE, "N", "Per contrast.", 32, ge=1)
    validation_pairs: int = option(SIZE, "N", "Per contrast.", 12, ge=2)
    test_pairs: PairsToTest = option(SIZE, "N|all", "Per contrast.", FEWEST_FOR_A_CLAIM, holds="name")
    shuffled_controls: int = option(SIZE, "N", "A repair has none.", 0, ge=0, le=0)
    max_kl: float = option(SEARCH, "X", "Side-effect budget, in nats per steered token.", 0.1, gt=0)
    min_mass: float = option(SEARCH, "X", MIN_MASS, 0.9, ge=0, le=1)
    min_separation: float = option(SEARCH, "X", MIN_SEPARATION, 0.8, ge=0, le=1)
    steps: int = option(SEARCH, "N", "Optimisation steps.", 24, ge=1)
    for_tool: Literal["llama.cpp"] | None = option(
        SEARCH, "llama.cpp", "Fit as that tool steers, and write its format.", holds="name"
    )

    @property
    def steered_tokens(self) -> str | None:
        return "all" if self.for_tool else self.at

    @property
    def source(self) -> str:
        """The baseline is CAA, even where the search starts from a vector of the user's."""
        return "caa"

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.layer == "everywhere":
            raise InputError("repair fits a vector that is added to layers. Give --layer N-M, or leave it out.")
        if self.for_tool and self.at not in (None, "all"):
            raise InputError("llama.cpp steers every token. Leave out --at.")
        if self.vector is None and (unread := self.model_fields_set & {"vector_format", "row", "transfer"}):
            raise InputError(f"{flag(min(unread))} describes a supplied vector. Add --vector, or leave it out.")
        return self
