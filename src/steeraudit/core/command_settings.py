"""How the options of sweep, build and try differ from an audit's."""

from functools import cache
from typing import Any, ClassVar, Self

from pydantic import model_validator

from steeraudit.core.settings import SIZE, Facts, Settings, field_facts, flag, option
from steeraudit.errors import InputError
from steeraudit.registry import COMMANDS

LETTERED_MAX_KL = 0.1
OF_A_FILE = ("vector", "vector_format", "row", "extracted_under", "transfer")
SEARCH = "The search"
MIN_MASS = "The share of the unsteered answer mass to keep."
MIN_SEPARATION = "The share of the model's separation to keep."


class SweepSettings(Settings):
    COMMAND = "sweep"
    ABOUT = "Choose a layer and a dose on validation pairs, and audit only that choice on test pairs."
    EVERYDAY: ClassVar[tuple[str, ...]] = (
        *("task", "text", "label", "contrast", "test_pairs", "method", "vector", "layer", "doses", "at", "max_kl"),
        *("system", "scorer", "judge", "open_prompts", "dtype", "require"),
    )
    SEARCHES_LAYERS = True
    READS = ("layer", "doses", "max_kl", "min_mass", "min_separation", "neutral_text")
    NOT_TAKEN: ClassVar = {
        **dict.fromkeys(
            ("alpha", "multipliers"), "sweep chooses the dose. Give those to try as --doses X,Y, or leave them out."
        ),
        **dict.fromkeys(
            ("adapter", "interventions"), "sweep needs a vector. For an adapter's doses, run `audit --studies dose`."
        ),
        "iti_scaling": "ITI searches its own heads and strength. Run `audit --method iti`.",
    }
    HELP: ClassVar = {
        "layer": "Layers to try. Default: 8, from 20 to 90% depth.",
        "doses": "Alphas to try. Default: 5 to 80% of the states' norm.",
        "method": "caa (the default), pca, probe or token-mean.",
        "scorer": "Choose by this score of replies, as `audit` takes it.",
    }

    # The training pairs are fixed, so that the vector that is audited is the one that was chosen.
    train_pairs: int | None = option(SIZE, "N", "Per contrast.", 32, ge=1)
    validation_pairs: int = option(SIZE, "N", "Per contrast.", 16, ge=2)
    max_kl: float | None = option(
        SEARCH, "X", "Side-effect budget, in nats per steered token. Default: 0.1, or none in free text.", gt=0
    )
    min_mass: float = option(SEARCH, "X", MIN_MASS, 0.9, ge=0, le=1)
    min_separation: float = option(SEARCH, "X", MIN_SEPARATION, 0.5, ge=0, le=1)

    @property
    def by_free_text(self) -> bool:
        return bool(self.scorer or self.judge)

    @model_validator(mode="before")
    @classmethod
    def _default_budget(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Free text has no budget: whether the replies stay coherent is the better measure there."""
        return given if given.get("scorer") or given.get("judge") else {"max_kl": LETTERED_MAX_KL} | given

    @model_validator(mode="after")
    def _sweepable(self) -> Self:
        if self.method == "iti":
            raise InputError(self.NOT_TAKEN["iti_scaling"])
        if self.layer == "everywhere":
            raise InputError("sweep chooses one layer. Audit --layer everywhere with `audit`.")
        if self.doses and not any(self.doses) and self.op != "clamp":
            raise InputError("--doses has only 0, which changes nothing. Give others, such as --doses 0.5,1,2.")
        if self.by_free_text and (unread := self.model_fields_set & {"min_mass", "min_separation"}):
            raise InputError(f"{flag(min(unread))} is a limit on lettered answers, but a scorer chooses. Leave it out.")
        return self


class BuildSettings(SweepSettings):
    COMMAND = "build"
    ABOUT = "Go from a description, a prompt, a file or two lists of prompts to a vector that is tested in free text."
    ARGUMENT = ("[FILE]", "A trait file, or a file of pairs.")
    EVERYDAY = (
        *("trait", "instruction", "method", "prompts", "against", "layer", "doses", "studies", "system", "scorer"),
        *("judge", "open_prompts", "direction", "max_new_tokens", "dtype", "dry_run", "require"),
    )
    NOT_TAKEN: ClassVar = {
        **{name: why.replace("sweep", "build") for name, why in SweepSettings.NOT_TAKEN.items()},
        **{
            name: f"build makes a vector to add, and takes no {flag(name)}. Give it to `audit` or `sweep`."
            for name in (*OF_A_FILE, "op", "adapter", "interventions")
        },
        **{
            name: f"build tests free text, and {flag(name)} is for lettered questions. Give it to `audit` or `sweep`."
            for name in (
                *("question", "compare", "preset", "wordings", "space", "score_space", "both_items", "mirrored"),
                *("shared_controls", "depth_by", "encodings", "probability", "comprehension", "localising_pairs"),
                *("template", "fit_seeds", "min_mass", "min_separation"),
            )
        },
    }
    HELP: ClassVar = {
        "instruction": "The prompt to imitate, and to set the vector beside. Default: one made from --trait.",
        "layer": "Layers to steer, or with another method than imitate, to try. Default: the middle ones.",
        "doses": "Alphas to choose from.",
        "method": "For a trait, imitate (the default) or trait (persona vectors). For pairs, token-mean by default.",
        "scorer": "classifier:MODEL:LABEL or words:FILE. Default: the trait or instruction scorer, or likelihood.",
        "at": "The steered tokens. Default: all, as llama.cpp steers.",
    }

    train_pairs: int | None = option(
        SIZE, "N", "Replies to sample (default 48), pairs of replies (24), or prompts of each list (128).", ge=1
    )


TRY_TAKES = (
    *("vector", "vector_format", "row", "layer", "alpha", "doses", "at", "op", "transfer"),
    *("max_new_tokens", "chat", "system", "temperature", "seed", "thinking"),
)


class TrySettings(Settings):
    COMMAND = "try"
    EVERYDAY = ()  # it has so few that --help shows them all
    READS = TRY_TAKES
    NOT_TAKEN: ClassVar = {
        name: f"try only shows replies, and takes no {flag(name)}. Give it to `audit`."
        for name in Settings.model_fields
        if name not in (*TRY_TAKES, "device", "dtype", "revision")
    }
    HELP: ClassVar = {
        "doses": "The alphas to show. Default: four, sized to the model.",
        "alpha": "Show this one dose.",
        "seed": "For --temperature.",
        "layer": "Layers, from 0, or everywhere. Default: the file's.",
        "max_new_tokens": "Per reply. Default: 32.",
    }

    @model_validator(mode="after")
    def _one_kind_of_dose(self) -> Self:
        if self.doses and self.alpha is not None:
            raise InputError("--doses shows several doses and --alpha one. Give only one of them.")
        return self


def facts(option: str) -> Facts:
    """Of any command's option. One that is unknown holds private text."""
    return every_option().get(option, Facts())


@cache
def every_option() -> dict[str, Facts]:
    return {
        **{
            name: known for kind in [*COMMANDS.values(), COMMANDS["audit"]] for name, known in field_facts(kind).items()
        },
        **dict.fromkeys(("data", "model"), Facts(holds="path", has_entries=True)),
        **dict.fromkeys(("out", "config"), Facts(holds="path")),
        **dict.fromkeys(("interventions", "intervention_controls"), Facts(holds="name", is_flag=False)),
        "name": Facts(holds="name"),  # of an entry
    }
