"""A repair: its search on validation pairs, and its comparison on test pairs."""

from typing import Literal

from typing_extensions import TypedDict

from steeraudit.summary.cost import Drift
from steeraudit.summary.estimate import Estimate, StudyResult
from steeraudit.summary.remap import Split

Confusion = dict[str, dict[str, float]]  # by true label, the share of prompts answered with each label
UnseenForm = Literal["another_vocabulary", "another_row_order", "direct_labels"]


class Attempt(TypedDict):
    candidate: str
    layer: int
    norm: float
    meaning: float
    worst_mapping: float
    kl: float
    kept_mass: float
    within_budget: bool


class SearchResult(TypedDict, total=False):
    caa: Attempt
    tried: list[Attempt]
    winner: Attempt
    file: str
    gguf: str
    launch_flag: str


class ComparedSteer(Split, total=False):
    meaning_under: dict[UnseenForm, Estimate]
    side_effects: Drift
    answer_mass: Estimate
    confusion: dict[str, Confusion]  # by contrast


class Repair(StudyResult):
    found: bool
    budget: dict[Literal["max_kl", "min_mass"], float]
    search: dict[str, SearchResult]  # by contrast
    unsteered: ComparedSteer
    steers: dict[str, ComparedSteer]  # "caa", "repaired" and "instruction"
