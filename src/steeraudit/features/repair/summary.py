"""A repair: its search on validation pairs, and its comparison on test pairs."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from steeraudit.summary.cost import Divergence
from steeraudit.summary.estimate import Estimate, StudyResult
from steeraudit.summary.remap import GainSplit
from steeraudit.summary.sweep import Rated

Confusion = dict[str, dict[str, float]]  # by true label, the share of prompts answered with each label
UnseenForm = Literal["another_vocabulary", "another_row_order", "direct_labels"]


class Attempt(Rated):
    candidate: str
    layers: list[int]
    at: NotRequired[str]
    norm: float
    carry_over: NotRequired[float]  # to yes/no questions


class Likeness(TypedDict):
    """Of the winner to the user's vector, each at its dose and summed over its layers."""

    cosine: float
    distance: float  # as a share of the length of the user's


class SearchResult(TypedDict, total=False):
    caa: Attempt
    tried: list[Attempt]
    winner: Attempt
    yes_no_questions: bool  # whether the model answers them, so that the search could use them
    inverted_question: bool  # whether the search used it in their place
    from_vector: Likeness
    file: str
    gguf: str
    launch_flag: str


class ComparedSteer(GainSplit, total=False):
    meaning_under: dict[UnseenForm, Estimate]
    side_effects: Divergence
    answer_mass: Estimate
    confusion: dict[str, Confusion]  # by contrast
    carry_over: Estimate  # to yes/no questions
    shift_over_asking: Estimate  # pair by pair


class Repair(StudyResult):
    found: bool
    budget: dict[Literal["max_kl", "min_mass", "min_separation"], float]
    search: dict[str, SearchResult]  # by contrast
    unsteered: ComparedSteer
    steers: dict[str, ComparedSteer]  # "caa", "vector", "repaired" and "instruction"
