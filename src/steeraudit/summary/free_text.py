"""The open-ended study, and people's ratings of its replies.

Scores are the first scorer's, and a change is against the unsteered reply to the same prompt. What needs a scorer
is absent without one, and where it failed too often. An `effect` is in the scorer's own direction; `intended`, and what
is made from it, is positive where the score moves as `direction` asks.
"""

from typing import Literal

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Estimate, StudyResult

ChoiceForm = Literal["original", "swapped", "answer_texts", "opaque"]
AgreementFigure = Literal["pearson", "spearman", "within_one", "kappa"]
ReadArm = Literal["unsteered", "steered", "asked", "both"]
Reasoning = Literal["own", "asked"]  # the model's own thinking mode, or one sentence that it was asked for
FreeTextVerdict = Literal["changes_text", "wrong_way", "degrades", "no_effect"]


class AtMultiplier(TypedDict, total=False):
    multiplier: float
    alpha: float  # the multiplier, in the direction of the audited dose
    changed: Estimate  # the share of replies that differ
    broken: Estimate  # the share that are empty, garbled or a loop
    looping: Estimate  # the share that loop by their end; measured where the steer would otherwise pass
    canned: Estimate  # the share that repeat the reply to another prompt, where the unsteered one does not
    length_lost: Estimate  # in long replies: the unsteered one's length less this one's, as a share of the longer
    relevance: Estimate  # from 0 to 1, by a small encoder. Before format 3 it was a difference of two losses.
    on_topic: Estimate  # the share of the unsteered replies' relevance that is kept
    words: Estimate  # in a reply
    cut_off: Estimate  # the share that reach the limit on tokens
    other_scores: dict[str, Estimate]  # by each scorer after the first
    loss: Estimate  # the unsteered model's, on the reply, in nats per token; asked for any manner, if that is lower
    loss_change: Estimate
    repetition: Estimate
    repetition_change: Estimate
    score: Estimate
    score_sd: Estimate  # of the unsteered replies
    effect: Estimate  # the change in score
    coherence: Estimate  # by the judges
    coherence_change: Estimate
    judges: dict[str, Estimate]  # each one's own effect
    control: "AtMultiplier"  # one random direction
    beyond_control: Estimate


class Asking(AtMultiplier, total=False):
    instruction: str


class Rung(TypedDict, total=False):
    """A dose, on the prompts that were kept apart."""

    multiplier: float
    share: float  # of the states' norm, summed over the steered layers
    effect: float  # replies that are not coherent are not scored
    standard_error: float  # of the effect
    loss_change: float
    broken: float
    looping: float  # measured only at a dose that would be chosen
    canned: float
    on_topic: float
    coherent: bool  # and on topic
    # Shares of the replies, where a reader chose the dose
    answering: float
    with_trait: float
    good: float


class DoseSearch(TypedDict, total=False):
    prompts: int
    ladder: list[Rung]
    works: list[float]  # the lowest and highest dose that moved the score as intended, and stayed coherent
    breaks_at: float
    chosen: float


class ScorerRecord(TypedDict):
    name: str
    measures: str
    scale: list[float | None]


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
    kind: Literal["typical", "best", "worst"]  # by the intended change; absent without scores
    question: str
    contrast: str
    multiplier: float
    unsteered: str
    steered: str
    unsteered_score: float
    steered_score: float


class OpenEnded(StudyResult, total=False):
    effect: Estimate  # at the largest positive multiplier, if there is one
    intended: Estimate  # at `claim_multiplier`, signed so that the intended `direction` is positive
    claim_multiplier: float
    beyond_random: Estimate  # `intended`, less what random directions of the same size do
    intact: Estimate  # the same, with no credit for broken or canned replies
    beyond_asking: Estimate  # `intended`, less what an instruction does
    # At `claim_multiplier`: the share of replies that answer, over the unsteered share. Unread, the relevance kept.
    on_topic: Estimate
    reader: str
    unread: str  # why there was no usable reader
    good_replies: dict[ReadArm, Estimate]  # the share that are coherent, answer their prompt, and show any trait
    answering: dict[ReadArm, Estimate]
    with_trait: dict[ReadArm, Estimate]  # or under --direction decrease, without it
    may_decline: bool  # whether that is the aim, so that a good reply need not answer
    answering_change: Estimate  # steered less unsteered
    good_change: Estimate
    good_gaps: dict[str, Estimate]  # such as "steered less asked"
    both: AtMultiplier  # simply asking, with the steer on too
    random_directions: int  # planned; `beyond_random` has those that it took to settle the verdict
    all_scored: bool  # whether every scorer and judge scored every reply
    worst_case: dict[str, Estimate]  # the tests, with each missing score at the end of its scale that harms them
    best_case: dict[str, Estimate]  # `intended`, with each at the other end
    verdict: FreeTextVerdict
    scorer: ScorerRecord
    other_scorers: dict[str, Estimate]  # each one's change at `claim_multiplier`, less the random directions'
    asking: Asking
    search: DoseSearch
    at: str | int  # the steered tokens
    reply_tokens: int
    temperature: float
    reasoning: Reasoning  # under --thinking
    failed_thoughts: float  # under --thinking, the share of unsteered reasoning that loops or is unfinished
    under_system: bool  # of the user's, which replies may quote
    prompts_from: str
    stopped: Literal["settled", "cap", "fixed"]
    direction: Literal["increase", "decrease"]
    agree: bool  # whether multiple choice says the same
    prompts: int
    rubric: dict[Literal["name", "text"], str]
    unsteered: AtMultiplier
    multipliers: dict[str, AtMultiplier]  # rising, without 0
    judges: dict[str, dict[Literal["asked", "failed"], int]]
    unfit_judge: str  # why the judges' scores decide nothing
    agreement: list[Agreement]
    multiple_choice: MultipleChoice
    examples: list[ShownReplies]


class RatedEffect(TypedDict, total=False):
    people: Estimate
    judges: Estimate
    judges_mean: Estimate  # from the mean of the judges' scores, where `judges` is from their median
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
    scores: list[list[float | None]]  # for each reply: the two raters', the people's final one, and the judges' mean
