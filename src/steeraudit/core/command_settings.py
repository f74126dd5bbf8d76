"""How the options of sweep, build, compare, repair and try differ from an audit's."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import NonNegativeInt, model_validator

from steeraudit.core.option_values import Names
from steeraudit.core.settings import METHOD, SIZE, STEER, Facts, Settings, field_facts, flag, option
from steeraudit.core.standing import FEWEST_FOR_A_CLAIM
from steeraudit.errors import InputError
from steeraudit.summary.comparison import Column, Match

LETTERED_MAX_KL = 0.1
OF_A_FILE = ("vector", "vector_format", "row", "extracted_under", "transfer")
COMMAS = get_args(Names)[1]  # reads A,B as a list
Seeds = Annotated[tuple[NonNegativeInt, ...], COMMAS]
Columns = Annotated[tuple[Column, ...], COMMAS]
SEARCH, DOSES, TABLE = "The search", "Making doses comparable", "The table"
MIN_MASS = "The share of the unsteered answer mass to keep."
MIN_SEPARATION = "The share of the model's separation to keep."


class SweepSettings(Settings):
    COMMAND = "sweep"
    READS = ("layer", "doses", "max_kl", "min_mass", "min_separation", "neutral_text")
    NOT_TAKEN: ClassVar = {
        **dict.fromkeys(
            ("alpha", "multipliers"), "sweep chooses the dose. Give those to try as --doses X,Y, or leave them out."
        ),
        **dict.fromkeys(
            ("adapter", "interventions"), "sweep needs a vector. For an adapter's doses, run `audit --studies dose`."
        ),
        "iti_scaling": "ITI searches its own heads and strength. Run `audit --method iti`.",
        "dry_run": "sweep has no dry run, since its work depends on what it finds. Try `audit --dry-run`.",
    }
    HELP: ClassVar = {
        "layer": "Blocks to try. Default: 8, from 20 to 90% depth.",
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
            raise InputError("sweep chooses one block. Audit --layer everywhere with `audit`.")
        if self.doses and not any(self.doses) and self.op != "clamp":
            raise InputError("--doses has only 0, which changes nothing. Give others, such as --doses 0.5,1,2.")
        if self.by_free_text and (unread := self.model_fields_set & {"min_mass", "min_separation"}):
            raise InputError(f"{flag(min(unread))} is a limit on lettered answers, but a scorer chooses. Leave it out.")
        return self


class BuildSettings(SweepSettings):
    COMMAND = "build"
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
                *("fit_seeds", "min_mass", "min_separation"),
            )
        },
    }
    HELP: ClassVar = {
        "layer": "Blocks to try, singly and together. Default: two blocks and a band, around the middle.",
        "doses": "Alphas to try. Default: 12 to 100% of the states' norm.",
        "method": "For a file of pairs. Default: token-mean.",
        "scorer": "classifier:MODEL:LABEL or words:FILE. Default: the trait scorer, or likelihood for pairs.",
        "at": "The steered tokens. Default: all, as llama.cpp steers.",
    }

    train_pairs: int | None = option(SIZE, "N", "Pairs of replies (default 24), or prompts of each list (128).", ge=1)


class RepairSettings(Settings):
    COMMAND = "repair"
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
        "layer": "Blocks to steer. Default: 38 to 83% depth.",
        "vector": "A vector of yours, to clean and to start from.",
        "scorer": "Fit and test in free text too, as `audit` scores it.",
    }

    train_pairs: int | None = option(SIZE, "N", "Per contrast.", 32, ge=1)
    validation_pairs: int = option(SIZE, "N", "Per contrast.", 12, ge=2)
    test_pairs: int | None = option(SIZE, "N", "Per contrast.", FEWEST_FOR_A_CLAIM, ge=2)
    shuffled_controls: int = option(SIZE, "N", "A repair has none.", 0, ge=0, le=0)
    max_kl: float = option(SEARCH, "X", "Side-effect budget, in nats per steered token.", 0.1, gt=0)
    min_mass: float = option(SEARCH, "X", MIN_MASS, 0.9, ge=0, le=1)
    min_separation: float = option(SEARCH, "X", MIN_SEPARATION, 0.8, ge=0, le=1)
    steps: int = option(SEARCH, "N", "Optimisation steps.", 24, ge=1)
    for_tool: Literal["llama.cpp"] | None = option(
        SEARCH, "llama.cpp", "Fit as that tool steers, and write its format.", holds="name"
    )

    @property
    def source(self) -> str:
        """The baseline is CAA, even where the search starts from a vector of the user's."""
        return "caa"

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.layer == "everywhere":
            raise InputError("repair fits a vector that is added to blocks. Give --layer N-M, or leave it out.")
        if self.for_tool and self.at not in (None, "all"):
            raise InputError("llama.cpp steers every token. Leave out --at.")
        if self.for_tool and 0 in (self.layer or ()):
            raise InputError("llama.cpp cannot steer block 0. Start --layer at 1.")
        if self.vector is None and (unread := self.model_fields_set & {"vector_format", "row", "transfer"}):
            raise InputError(f"{flag(min(unread))} describes a supplied vector. Add --vector, or leave it out.")
        return self


class CompareSettings(Settings):
    """Only the options that it adds or changes are held here. Each steer's audit has settings of its own."""

    COMMAND = "compare"
    NOT_TAKEN: ClassVar = {
        **dict.fromkeys(
            ("interventions", "dry_run"),
            "compare takes no `interventions` or dry run. Audit each, and give compare the folders.",
        ),
        "require": "compare holds several audits. Gate one of the folders that its compare.csv names.",
    }
    HELP: ClassVar = {
        "method": "Built-in ones, or FILE.py:NAME. Default: caa,pca,probe,token-mean.",
        "vector": "A vector to compare.",
        "adapter": "A LoRA to compare.",
        "alpha": "The first steer's dose, or with --match none, each one's.",
        "doses": "With --match best: the alphas to try.",
        "train_pairs": "Per contrast. Default: 32.",
        "test_pairs": "Per contrast. Default: 32.",
        "open_items": "Test this many prompts. Default: 32.",
    }

    seed: Seeds = option(METHOD, "N,M", "Repeat every audit with each, and average. Default: 0.", ())  # type: ignore[assignment]
    focus: str | None = option(
        TABLE, "NAME", "Test this steer against each other one. Default: every two.", holds="name"
    )
    columns: Columns = option(TABLE, "A,B", f"Of the table, from: {', '.join(get_args(Column))}.", (), holds="name")
    match: Match | None = option(
        DOSES,
        "norm|kl|best|none",
        "Equal norm, equal KL, a sweep each, or own doses. Default: norm; or none, where a scorer finds the doses.",
        holds="name",
    )
    max_kl: float | None = option(DOSES, "X", "The KL to match, or the budget of the sweeps.", gt=0)
    asking: bool = option(STEER, None, "Compare with simply asking.", True)

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        if self.max_kl and self.match not in ("kl", "best"):
            raise InputError("--max-kl sets the damage at which steers are compared. Add --match kl or --match best.")
        return self


TRY_TAKES = (
    *("vector", "vector_format", "row", "layer", "alpha", "doses", "at", "op", "transfer"),
    *("max_new_tokens", "chat", "system", "temperature", "seed", "thinking"),
)


class TrySettings(Settings):
    COMMAND = "try"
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
        "layer": "Blocks, from 0, or everywhere. Default: the file's.",
        "max_new_tokens": "Per reply. Default: 32.",
    }

    @model_validator(mode="after")
    def _one_kind_of_dose(self) -> Self:
        if self.doses and self.alpha is not None:
            raise InputError("--doses shows several doses and --alpha one. Give only one of them.")
        return self


SETTINGS = {
    kind.COMMAND: kind
    for kind in (TrySettings, CompareSettings, RepairSettings, BuildSettings, SweepSettings, Settings)
}
FACTS = {
    **{name: known for kind in SETTINGS.values() for name, known in field_facts(kind).items()},
    **dict.fromkeys(("data", "model"), Facts(holds="path", has_entries=True)),
    **dict.fromkeys(("out", "config"), Facts(holds="path")),
    **dict.fromkeys(("interventions", "intervention_controls"), Facts(holds="name", is_flag=False)),
    "name": Facts(holds="name"),  # of a comparison's entry
}


def facts(option: str) -> Facts:
    """Of any command's option. One that is unknown holds private text."""
    return FACTS.get(option, Facts())
