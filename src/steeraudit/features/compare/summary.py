"""A comparison of several audits: its rows, and their paired differences."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypeGuard

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Effects, Estimate, Interval
from steeraudit.summary.run import Invocation

ASKING = "instruction"  # the row of simply asking
Match = Literal["norm", "kl", "best", "none"]
Measure = Literal["meaning", "free_text"]  # what steers are tested against each other on


class Figures(Effects, total=False):
    """One steer in one audit."""

    steer: str
    verdict: str
    direction: str | None
    follows_meaning: str  # left out where the row has no audit to itself
    boundary_shift: Estimate
    separation_kept: Estimate
    letter_push: Estimate
    free_text: Estimate  # the intended change in score, beyond random directions, with no credit for broken replies
    coherent: Estimate  # the share of replies that are not empty, garbled or a loop
    loss_change: Estimate
    on_topic: Estimate
    free_text_verdict: str
    changes_generation: str
    inconclusive: list[str]  # which of the two verdicts more evidence may change
    kl: Estimate
    layers: list[int]
    at: str | int
    alpha: float
    norm: float  # of what is added: the vector's, times alpha
    match: Match
    instruction: str  # how it was simply asked, where the task's own words were not used
    lacks_training_noise: bool  # so its intervals are about this one vector, and not about its method
    pairs: int
    seed: int
    folder: str


class SteerRow(Figures, total=False):
    """With several seeds, their mean. It keeps the first one's `folder`, and the words and doses that all share."""

    seeds: list[Figures]


class Difference(Interval):
    """Pair by pair. The interval is corrected for every difference in the comparison."""

    steer: str
    less: str
    pairs: int
    stands: bool
    measure: NotRequired[Measure]  # by default, meaning
    p: NotRequired[float]
    p_corrected: NotRequired[float]
    lacks_training_noise: NotRequired[bool]


class Average(TypedDict):
    """Over all panels with equal weights, of the steers that are in every one."""

    rows: list[SteerRow]
    differences: list[Difference]


class Panel(Average):
    """A cell of the comparison: the steers that answered the same questions on one model."""

    data: str
    model: str
    contrast: str
    data_name: NotRequired[str]
    model_name: NotRequired[str]
    match: NotRequired[Match]
    scorer: NotRequired[str]  # what free text was scored for
    warnings: NotRequired[list[str]]  # its audits' own, which the summary's also holds
    bookkeeping: NotRequired[list[str]]  # those of them that only account for rows of the data


class Comparison(TypedDict):
    match: Match | Literal["mixed"]  # how the doses were made comparable
    level: float  # of each difference's interval
    panels: list[Panel]
    average: NotRequired[Average]  # where there are several panels
    focus: NotRequired[str]
    columns: NotRequired[list[str]]  # of the table, where the user chose them
    options: NotRequired[dict[str, Any]]
    invocation: NotRequired[Invocation]
    command: NotRequired[str]
    versions: NotRequired[dict[str, str]]  # of the audits


class ComparisonSummary(TypedDict):
    format: int
    warnings: list[str]
    comparison: Comparison
    files: NotRequired[dict[str, str]]
    public: NotRequired[list[str]]
    record: NotRequired[str | None]
    checksum: NotRequired[str]


def is_comparison(summary: Mapping[str, object]) -> TypeGuard[ComparisonSummary]:
    return "comparison" in summary


def audits_of(row: SteerRow) -> list[Figures]:
    return row.get("seeds") or [row]
