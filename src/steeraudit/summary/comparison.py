"""A comparison of several audits: its rows, and their paired differences."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypeGuard

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Effects, Estimate, Interval

Match = Literal["norm", "kl", "best", "none"]


class Row(Effects, total=False):
    steer: str
    verdict: str
    direction: str | None
    follows_meaning: str  # left out where the row has no audit to itself
    boundary_shift: Estimate
    separation_kept: Estimate
    letter_push: Estimate
    kl: Estimate
    layers: list[int]
    at: str | int
    alpha: float
    norm: float  # of what is added: the vector's, times alpha
    pairs: int
    folder: str


class Difference(Interval):
    """In the meaning effect, pair by pair. The interval is corrected for every difference in the comparison."""

    steer: str
    less: str
    pairs: int
    stands: bool


class Panel(TypedDict):
    """The steers that answered the same questions."""

    data: str
    model: str
    contrast: str
    rows: list[Row]
    differences: list[Difference]


class Comparison(TypedDict):
    match: Match  # how the doses were made comparable
    level: float  # of each difference's interval
    panels: list[Panel]


class ComparisonSummary(TypedDict):
    format: int
    warnings: list[str]
    comparison: Comparison
    files: NotRequired[dict[str, str]]
    checksum: NotRequired[str]


def is_comparison(summary: Mapping[str, object]) -> TypeGuard[ComparisonSummary]:
    return "comparison" in summary
