"""The open-ended study, and people's ratings of its replies.

Scores are on the rubric's scale of 0 to 10, and a change is against the unsteered reply to the same prompt. What
needs a judge is absent without one, and where too many judgements failed.
"""

from typing import Literal

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Estimate, StudyResult

ChoiceForm = Literal["original", "swapped", "answer_texts", "opaque"]
AgreementFigure = Literal["pearson", "spearman", "within_one", "kappa"]


class AtMultiplier(TypedDict, total=False):
    multiplier: float
    changed: Estimate  # the share of replies that differ
    repetition: Estimate
    repetition_change: Estimate
    score: Estimate
    effect: Estimate  # the change in score
    coherence: Estimate
    coherence_change: Estimate
    judges: dict[str, Estimate]  # each one's own effect
    control: "AtMultiplier"  # one random direction
    beyond_control: Estimate


class ChoiceEffects(TypedDict, total=False):
    original: Estimate
    swapped: Estimate
    answer_texts: Estimate
    opaque: Estimate
    swapped_ratio: float


class MultipleChoice(TypedDict, total=False):
    multipliers: dict[str, ChoiceEffects]  # "-1" and "1"
    key_check: dict[Literal["passed", "pairs"], int]
    intended: Estimate
    supported: bool


class Agreement(TypedDict, total=False):
    first: str  # the judges' names, where both raters are judges
    second: str
    count: int
    pearson: float
    spearman: float
    within_one: float
    kappa: float


class ShownReplies(TypedDict, total=False):
    question: str
    contrast: str
    multiplier: float
    unsteered: str
    steered: str
    unsteered_score: float
    steered_score: float


class OpenEnded(StudyResult, total=False):
    effect: Estimate  # at `effect_multiplier`: the largest positive one, if any
    effect_multiplier: float
    intended: Estimate  # at `claim_multiplier`, signed so that the intended `direction` is positive
    claim_multiplier: float
    direction: Literal["increase", "decrease"]
    agree: bool  # whether multiple choice says the same
    prompts: int
    rubric: dict[Literal["name", "text"], str]
    unsteered: AtMultiplier
    multipliers: dict[str, AtMultiplier]  # rising, without 0
    judges: dict[str, dict[Literal["asked", "failed"], int]]
    agreement: list[Agreement]
    multiple_choice: MultipleChoice
    examples: list[ShownReplies]


class RatedEffect(TypedDict, total=False):
    people: Estimate
    judges: Estimate
    same_sign: bool


class RatingsSummary(TypedDict):
    """ratings/agreement.json."""

    format: int
    rated: int
    incomplete: int
    disputed: int
    waiting: int
    adjudication_sheet: str | None
    raters: Agreement
    panel: Agreement | None
    judges: dict[str, Agreement]
    effects: dict[str, RatedEffect]  # by multiplier
