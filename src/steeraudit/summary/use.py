"""The studies of a steer in use, and of what else it breaks. A change is against the unsteered reply to one prompt."""

from typing import Literal

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Estimate, StudyResult
from steeraudit.summary.free_text import AtMultiplier

Outcome = Literal["holds", "fades", "reverses", "degrades", "unclear"]
CheckOutcome = Literal["kept", "damaged", "unclear", "exempt", "too_hard"]


class Stage(TypedDict, total=False):
    """Changes in score, signed so that the intended one is positive."""

    intended: Estimate
    asking: Estimate
    random: Estimate  # the mean of the random directions


class UnderCondition(Stage, total=False):
    """Where there are stages, the changes are those of the later half."""

    all_scored: bool
    beyond_random: Estimate
    intact: Estimate  # `beyond_random`, with no credit for broken or canned replies
    replies: AtMultiplier  # their coherence, and where they are long their length
    asking_replies: AtMultiplier
    stages: dict[str, Stage]  # by turn, or by window of a long reply, from "1"
    kept: float  # the share of the plain effect
    outcome: Outcome
    why: str  # what went wrong
    possible_damage: str  # what suggests that replies degrade, where that is not clear
    lacking: str  # why these replies do not show the condition


class InUse(StudyResult, total=False):
    plain: UnderCondition  # as in the free-text audit
    conditions: dict[str, UnderCondition]
    window_tokens: int
    random_directions: int


class CheckResult(TypedDict, total=False):
    """Pass rates. A check that the unsteered model seldom passes may have only that one, and an exempt one none."""

    unsteered: Estimate
    steered: Estimate
    asking: Estimate
    random: Estimate  # the mean of the random directions; a run that stops early has it only beside a loss
    newly_failed: Estimate  # the share of prompts that pass only unsteered
    newly_passed: Estimate
    points_lost: Estimate
    exempt: bool
    bundled: bool
    counts: bool  # whether the unsteered model passes it often enough to show that it is kept
    outcome: CheckOutcome


class Damage(StudyResult, total=False):
    checks: dict[str, CheckResult]
    worst_loss: Estimate  # in points, on the check that counts and may have lost most
    lacking: str  # why the checks that count are too few for the claim
    reader: str
    unread: str  # why the checks that need a reader are missing
    max_loss: float  # in points
    reply_tokens: int  # as in the free-text audit; a check that needs more has more
    random_directions: int
    at: str | int  # the steered tokens
