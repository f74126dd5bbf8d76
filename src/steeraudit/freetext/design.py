"""What a study of free text compares, on which prompts, and the options that decide that."""

from collections.abc import Sequence
from typing import Any

from steeraudit.core.plan import Plan, Search
from steeraudit.core.steps import NotApplicable
from steeraudit.freetext.dose_search import claimed_multiplier, intended_sign, reply_steers
from steeraudit.freetext.evidence import ASKING, Design, asking_for_replies
from steeraudit.freetext.judges import COHERENCE
from steeraudit.freetext.prompts import Prompts, open_prompts
from steeraudit.freetext.replies import Arm, Scorer
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.scorers.judges import JudgePanel


def prompts_for(plan: Plan, scorers: Sequence[Scorer]) -> Prompts:
    """A scorer that reads no replies needs prompts of its own kind, which the others can then use."""
    choosy = min(scorers, key=lambda scorer: scorer.reads_replies, default=None)
    return (choosy.prompts if choosy else open_prompts)(plan, isinstance(plan.replies.dose, Search))


def design_for(plan: Plan, scorers: Sequence[Scorer]) -> Design:
    name, multipliers = plan.audited.name, plan.replies.dose.multipliers
    steered, claimed = [Arm(name, each) for each in multipliers or [1.0]], Arm(name, claimed_multiplier(plan) or 1.0)
    names = list(plan.random_controls(reply_steers(plan)))[: plan.replies.controls if scorers else 1]
    arms: dict[Arm, Any] = {}
    for arm in steered:
        dosed = reply_steers(plan, arm.multiplier if multipliers else None)
        arms[arm], drawn = dosed or plan.audited.changes, plan.random_controls(dosed)
        arms |= {Arm(name, arm.multiplier): drawn[name] for name in (names if arm == claimed else names[:1])}
    if (scorers or plan.settings.instruction) and (asked := asking_for_replies(plan, scorers)):
        arms[ASKING] = asked
    controls = [Arm(name, claimed.multiplier) for name in names]
    judges = next((JudgePanel(scorer.judges, COHERENCE) for scorer in scorers if isinstance(scorer, JudgePanel)), None)
    return Design(arms, steered, claimed, controls, scorers, judges, intended_sign(plan))


def why_no_prompts(plan: Plan) -> str | None:
    try:
        prompts_for(plan, chosen_scorers(plan.settings, plan.dataset))
    except NotApplicable as reason:
        return str(reason)
    return None


def ignores(plan: Plan) -> dict[str, str]:
    if plan.replies.published and (reason := why_no_prompts(plan)):
        return dict.fromkeys(set(OPTIONS) - {"open_prompts", "judge"}, f"open-ended does not run: {reason}")
    has_vector = plan.vector or plan.builds_vector
    unread = {} if has_vector else {"multipliers": "free text tests an adapter or an intervention as it is"}
    if not isinstance(plan.replies.dose, Search):
        unread["doses"] = "free text chooses a dose only with a --scorer, for an added vector with no --alpha"
    return unread


OPTIONS = (
    *("scorer", "judge", "reader", "rubric", "instruction", "direction"),
    *("open_prompts", "open_items", "max_new_tokens", "temperature", "multipliers", "doses"),
)
