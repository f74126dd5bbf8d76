"""The options of `compare`."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, NonNegativeInt, model_validator

from steeraudit.core.option_values import COMMAS, Accepts
from steeraudit.core.settings import METHOD, STEER, Settings, option
from steeraudit.errors import InputError
from steeraudit.features.compare.summary import Match

DOSES, TABLE = "Making doses comparable", "The table"


def _known_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    from steeraudit.features.compare.table import COLUMNS  # slow to import

    if unknown := [name for name in names if name not in COLUMNS]:
        raise InputError(f"--columns cannot be {unknown[0]!r}. Choose from {', '.join(COLUMNS)}.")
    return names


Seeds = Annotated[tuple[NonNegativeInt, ...], COMMAS, Accepts("int | str | Sequence[int]")]
ColumnNames = Annotated[tuple[str, ...], COMMAS, AfterValidator(_known_columns), Accepts("str | Sequence[str]")]


class CompareSettings(Settings):
    """Only the options that it adds or changes are held here. Each steer's audit has settings of its own."""

    COMMAND = "compare"
    ABOUT = "Set methods, vector files and simply asking side by side, on the same test pairs."
    ARGUMENT = ("DATA...|DIR...", "Data files; or, with no --model, finished runs.")
    EVERYDAY = (
        *("task", "text", "label", "contrast", "test_pairs", "seed", "method", "vector", "layer", "instruction"),
        *("scorer", "judge", "match", "focus", "columns", "asking", "dtype"),
    )
    TAKES_SEVERAL = True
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
    columns: ColumnNames = option(
        TABLE, "A,B", "Of the table, such as verdict,meaning,kl. A wrong name lists them all.", (), holds="name"
    )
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
