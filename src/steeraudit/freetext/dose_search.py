"""Finding a dose for free text, on prompts that are kept apart from the test.

A ladder doubles in proportion to the states' norm until the text breaks down. One more rung then goes half a step
above the last that held, or below if that one is harsh, since the useful range is often narrower than a doubling.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from steeraudit.core.controls import prompt_state_norms
from steeraudit.core.plan import Plan, Steers
from steeraudit.core.steps import Step
from steeraudit.data.conversations import turns_of
from steeraudit.engine.requests import Prompt
from steeraudit.freetext.coherence import Coherence, looping, measure_coherence
from steeraudit.freetext.prompts import OpenPrompt
from steeraudit.freetext.replies import BASELINE, Arm, Replies, Scorer, generate_replies
from steeraudit.freetext.verdict import LIMITS
from steeraudit.summary.free_text import DoseSearch, Rung
from steeraudit.vectors.steer import Steer

FIRST_SHARES = (0.125, 0.25, 0.5)  # of the states' norm, summed over the steered layers
LEAST_SHARE, MOST_SHARE = 2**-7, 16
HEADROOM = 0.75  # of each limit on damage, since a few prompts judge it roughly
GLANCE_PROMPTS, GLANCE_TOKENS = 4, 8
HOPELESS = 0.75  # of the replies, broken at a glance
MILD_LOSS, HARSH_LOSS = 0.5, 1.0  # nats per token
LIKELY = 1.5  # standard errors
WORKS, ENOUGH = 0.5, 0.8  # of the largest coherent change
KEPT_ON = (
    "The vector does not say which tokens to steer, so it was kept on for every token of the reply. "
    'Use it with at="response" to get what is shown here.'
)
ONE_TOKEN = "The vector steers one token (at={at!r}), and is shown as it is. --at response keeps it on for the reply."


def lasting(plan: Plan, steer: Steer) -> Steer:
    """A steer on one token would not outlast a reply's first word, so it is kept on, unless that token was chosen."""
    return steer.replace(at="response") if plan.replies.kept_on and steer.at != "all" else steer


def token_warnings(plan: Plan) -> list[str]:
    """For a supplied vector of one token, which the user may expect to be treated the other way."""
    if not plan.vector or plan.settings.at or (at := plan.vector.at) in ("response", "all"):
        return []
    return [KEPT_ON if plan.replies.kept_on else ONE_TOKEN.format(at=at)]


def reply_steers(plan: Plan, multiplier: float | None = None) -> Steers:
    """The audited steers as they are used in replies. A multiplier takes the place of their alpha."""
    alpha = None if multiplier is None else multiplier * plan.replies.toward
    return {contrast: lasting(plan, steer).replace(alpha=alpha) for contrast, steer in plan.audited.steers.items()}


def intended_sign(plan: Plan) -> int:
    return 1 if plan.settings.direction == "increase" else -1


def claimed_multiplier(plan: Plan) -> float | None:
    """A decrease is looked for where the vector is subtracted most, or failing that, where it is added most."""
    sign = intended_sign(plan)
    return max(plan.replies.dose.multipliers, key=lambda each: (sign * each > 0, abs(each)), default=None)


def shows_effect(plan: Plan) -> bool:
    """Whether the search for a dose found an effect that the test will probably find too."""
    search = plan.replies.search
    chosen = [rung for rung in search.get("ladder", ()) if rung["multiplier"] == claimed_multiplier(plan)]
    return any(abs(rung.get("effect", 0)) > LIKELY * rung.get("standard_error", np.inf) for rung in chosen)


def question_state_norms(plan: Plan, questions: Sequence[OpenPrompt], steers: Steers) -> Step[dict[int, float]]:
    prompts = [Prompt(plan.prompter.reply_to(turns_of(question.text)[-1:])[0].text) for question in questions]
    return prompt_state_norms(prompts, list(steers.values()))


def share_per_alpha(steer: Steer, state_norms: Mapping[int, float]) -> float:
    """Summed over layers, since what each one adds stays in the residual stream."""
    return sum(float(np.linalg.norm(vector)) / state_norms[layer] for layer, vector in steer.vectors.items())


def rounded(dose: float) -> float:
    """To two figures, so that it can be typed as --alpha."""
    return float(f"{dose:.2g}")


@dataclass
class Trials:
    """The doses that have been tried, by rising size."""

    plan: Plan
    questions: Sequence[OpenPrompt]
    scorer: Scorer
    unit: float  # the share of the states' norm at alpha 1
    rungs: list[Rung] = field(default_factory=list)

    @classmethod
    def start(cls, plan: Plan, questions: Sequence[OpenPrompt], scorer: Scorer) -> Step[Self]:
        steers = reply_steers(plan)
        norms = yield from question_state_norms(plan, questions, steers)
        return cls(plan, questions, scorer, float(np.mean([share_per_alpha(each, norms) for each in steers.values()])))

    def climb(self, doses: Sequence[float]) -> Step[list[Rung]]:
        tried = yield from _try_doses(self.plan, self.questions, self.scorer, doses)
        for rung in tried:
            rung["share"] = abs(rung["multiplier"]) * self.unit
        self.rungs[:] = sorted([*self.rungs, *tried], key=lambda rung: rung["share"])
        return tried

    def replies(self, rung: Rung) -> Step[tuple[Replies, Arm]]:
        plan, arm = self.plan, Arm(self.plan.audited.name, rung["multiplier"])
        steers = {arm: reply_steers(plan, arm.multiplier)}
        return (yield from generate_replies(plan, self.questions, steers, [arm], "train")), arm

    def holds_to_the_end(self, rung: Rung) -> Step[bool]:
        """Whole replies cost several rungs, so only a dose that would be chosen gets them."""
        if loops := (yield from looping(*(yield from self.replies(rung)))):
            rung["looping"] = loops.mean()
            rung["coherent"] = LIMITS["looping"].used(rung["looping"]) < HEADROOM
        return rung["coherent"]


def find_dose(plan: Plan, questions: Sequence[OpenPrompt], scorer: Scorer, among: Sequence[float]) -> Step[DoseSearch]:
    """Choose one of the multipliers `among`, or with none, climb the ladder."""
    trials = yield from Trials.start(plan, questions, scorer)
    rungs, climb, unit = trials.rungs, trials.climb, trials.unit
    if among:
        yield from climb(sorted(among))
    else:
        yield from climb([rounded(share / unit) for share in FIRST_SHARES])
        while all(rung["coherent"] for rung in rungs) and rungs[-1]["share"] < MOST_SHARE * HEADROOM:
            yield from climb([rounded(2 * rungs[-1]["multiplier"])])
        while not rungs[0]["coherent"] and rungs[0]["share"] * HEADROOM > LEAST_SHARE:
            yield from climb([rounded(rungs[0]["multiplier"] / 2)])
        if held := before_breakdown(rungs):
            step = 0.5 if held[-1]["loss_change"] < MILD_LOSS else -0.5
            yield from climb([rounded(held[-1]["multiplier"] * 2**step)])
    while "works" in (choice := choose(rungs, intended_sign(plan))):
        chosen = next(rung for rung in rungs if rung["multiplier"] == choice["chosen"])
        if (yield from trials.holds_to_the_end(chosen)):
            break
    return {"prompts": len(questions), "ladder": rungs, **choice}


def _try_doses(plan: Plan, questions: Sequence[OpenPrompt], scorer: Scorer, doses: Sequence[float]) -> Step[list[Rung]]:
    """A dose that fails one check gets no later one: its first few tokens, its whole replies, and their score.

    The first few tokens are checked alone only among many --doses, since a ladder stops once the text breaks down.
    """
    arms = {Arm(plan.audited.name, dose): reply_steers(plan, dose) for dose in doses}
    rungs: dict[Arm, Rung] = {}
    are_many = plan.settings.doses and len(doses) > len(FIRST_SHARES)
    if are_many and plan.replies.tokens > 2 * GLANCE_TOKENS and len(questions) >= GLANCE_PROMPTS:
        brief = replace(plan, replies=replace(plan.replies, tokens=GLANCE_TOKENS))
        openings = yield from generate_replies(brief, questions[:GLANCE_PROMPTS], arms, arms, "train")
        glance = yield from measure_coherence(openings, scorer, list(arms))
        rungs = {arm: _rung(glance, arm) for arm in arms if glance.broken(arm).mean() >= HOPELESS}
    if hopeful := [arm for arm in arms if arm not in rungs]:
        replies = yield from generate_replies(plan, questions, arms, hopeful, "train")
        coherence = yield from measure_coherence(replies, scorer, hopeful, topical=hopeful)
        rungs |= {arm: _rung(coherence, arm) for arm in hopeful}
        if coherent := [arm for arm in hopeful if rungs[arm]["coherent"]]:
            ratings = yield from scorer.rate(replies, [BASELINE, *coherent])
            for arm in coherent:
                changes = replies.sample(ratings.change(arm)).values
                rungs[arm]["effect"] = _mean(changes)
                if len(changes) > 1:
                    rungs[arm]["standard_error"] = float(changes.std(ddof=1) / np.sqrt(len(changes)))
    return list(rungs.values())


def _rung(coherence: Coherence, arm: Arm) -> Rung:
    damage = {name: _mean(sample.values) for name, sample in coherence.samples(arm).items()}
    rung: Rung = {
        "multiplier": arm.multiplier,
        "loss_change": damage["loss_change"],
        "broken": damage["broken"],
        "canned": damage["canned"],
        "coherent": all(limit.used(damage[name]) < HEADROOM for name, limit in LIMITS.items() if name in damage),
    }
    if "on_topic" in damage:
        rung["on_topic"] = damage["on_topic"]
    return rung


def choose(rungs: Sequence[Rung], sign: int) -> DoseSearch:
    """Of the coherent doses that do most of what any does, the highest that is mild, or else the lowest.

    A low dose may owe its place to luck. At a harsh one, random directions move the score too, and a few prompts can
    miss that replies leave the topic. So harsh ones are left out where a gentler dose works.
    """
    held = before_breakdown(rungs)
    broken = [rung["multiplier"] for rung in rungs if not rung["coherent"]]
    choice: DoseSearch = {"breaks_at": min(broken, key=abs)} if broken else {}
    if not held:
        return choice | {"chosen": rungs[0]["multiplier"]}
    # Where --doses has both signs, the side that does more as intended.
    sides = [[rung for rung in held if (rung["multiplier"] > 0) == added] for added in (True, False)]
    held = max(filter(None, sides), key=lambda side: sign * sum(rung["effect"] for rung in side))
    lean = np.sign(sum(rung["effect"] for rung in held))
    changes = {rung["multiplier"]: lean * rung["effect"] for rung in held}
    largest = max(changes.values())
    works = [rung for rung in held if changes[rung["multiplier"]] >= WORKS * largest]
    offered = [rung for rung in works if rung["loss_change"] < HARSH_LOSS] or works
    best = max(changes[rung["multiplier"]] for rung in offered)
    enough = [rung for rung in offered if changes[rung["multiplier"]] >= ENOUGH * best]
    mild = [rung for rung in enough if rung["loss_change"] < MILD_LOSS]
    choice["chosen"] = (mild[-1] if mild else enough[0])["multiplier"]
    if lean == sign:
        choice["works"] = [works[0]["multiplier"], works[-1]["multiplier"]]
    return choice


def before_breakdown(rungs: Sequence[Rung]) -> list[Rung]:
    """A dose above one that broke the text is no better for passing by luck."""
    held, broke = [], set()
    for rung in rungs:
        if not rung["coherent"]:
            broke.add(rung["multiplier"] > 0)
        elif (rung["multiplier"] > 0) not in broke:
            held.append(rung)
    return held


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
