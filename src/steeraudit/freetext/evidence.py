"""The evidence from free text: replies under a steer, random directions and asking, their scores, and missing ones.

Judges tend to refuse the very replies that a steer has made worst, so the rest are no fair sample.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steeraudit.core.plan import Plan, Results
from steeraudit.core.steps import Step, together
from steeraudit.data import Contrast
from steeraudit.freetext.coherence import Coherence, measure_coherence
from steeraudit.freetext.prompts import OpenPrompt
from steeraudit.freetext.replies import BASELINE, Arm, Arms, Replies, ReplyScores, Scorer, generate_replies
from steeraudit.stats.estimates import null_interval
from steeraudit.stats.sample import Sample

ASKING, BOTH = Arm("simply asking", 1.0), Arm("asked and steered", 1.0)


@dataclass(frozen=True)
class Design:
    """What is compared. The claim is tested at one dose, which alone gets every random direction."""

    arms: Arms
    steered: list[Arm]  # by rising multiplier
    claimed: Arm
    controls: list[Arm]  # at the claimed dose
    scorers: Sequence[Scorer]  # the first decides
    coherence_judges: Scorer | None
    sign: int  # of the intended change in score
    analyses: int = 1  # how many sets of controls the steer may be set beside, which share the risk of a false verdict

    def control_for(self, arm: Arm) -> Arm | None:
        return Arm(self.controls[0].steer, arm.multiplier) if self.controls else None

    @property
    def shown(self) -> list[Arm]:
        """The arms whose own figures are reported. The other controls only make the null interval."""
        return [arm for arm in self.arms if arm not in self.controls[1:]]

    @property
    def enough_controls(self) -> list[Arm]:
        """The controls, where there are enough of them for a null interval."""
        return self.controls if len(self.controls) > 1 else []

    def with_both(self) -> "Design":
        """With the steer on top of simply asking, where there is a way to ask."""
        if ASKING not in self.arms:
            return self
        both: Any = {
            contrast: (asked, self.arms[self.claimed][contrast]) for contrast, asked in self.arms[ASKING].items()
        }
        return replace(self, arms={**self.arms, BOTH: both})

    def with_controls(self, count: int, analyses: int = 1) -> "Design":
        arms = {arm: each for arm, each in self.arms.items() if arm not in self.controls[count:]}
        return replace(self, arms=arms, controls=self.controls[:count], analyses=analyses)


@dataclass(frozen=True)
class Evidence:
    design: Design
    replies: Replies
    coherence: Coherence
    ratings: list[ReplyScores]  # by scorer
    judged_coherence: ReplyScores | None

    def row(self, arm: Arm) -> Results:
        """An arm's levels, and its changes from the unsteered replies."""
        row = self.coherence.samples(arm) if arm in self.coherence.loss else {}
        if self.ratings:
            row |= self._scored(self.design.scorers[0], self.ratings[0], arm, "score", "effect")
        if self.ratings and arm != BASELINE and self.ratings[0].raters:
            each = (self.ratings[0].scores[arm] - self.ratings[0].scores[BASELINE]).T
            row["judges"] = {
                judge: self.replies.sample(changes, bounds=self.design.scorers[0].change_bounds)
                for judge, changes in zip(self.ratings[0].raters, each, strict=True)
            }
        if others := list(zip(self.design.scorers, self.ratings, strict=False))[1:]:
            row["other_scores"] = {each.name: self.replies.sample(rated.panel(arm)) for each, rated in others}
        if self.ratings and arm == BASELINE:
            row["score_sd"] = self._spread(self.ratings[0].panel(arm))
        if self.judged_coherence and (judges := self.design.coherence_judges):
            row |= self._scored(judges, self.judged_coherence, arm, "coherence", "coherence_change")
        return row

    def steered_row(self, arm: Arm) -> Results:
        row, control = self.row(arm), self.design.control_for(arm)
        if self.ratings:
            row["effect"] = self.difference(arm, BASELINE)
        if control and (measured := self.row(control)):
            row["control"] = measured
        if control and self.ratings:
            row["beyond_control"] = self.difference(arm, control)
        return row

    def difference(self, arm: Arm, other: Arm, sign: int = 1) -> Sample:
        bounds = self.design.scorers[0].change_bounds
        return self.replies.sample(sign * self.ratings[0].change(arm, other), "effect", bounds)

    def tests(self, level: float) -> Results:
        """What the verdict rests on, signed so that the intended change is positive."""
        design, claimed = self.design, self.design.claimed
        if not self.ratings:
            return {}
        results: Results = {"intended": self.difference(claimed, BASELINE, design.sign).but(level=level)}
        level = 1 - (1 - level) / design.analyses
        if design.enough_controls:
            results["beyond_random"] = self.beside_controls(0, design.sign).but(level=level)
        spoilt = self.coherence.broken(claimed) | self.coherence.canned(claimed)
        results["intact"] = self.beside_controls(0, design.sign, discounted=spoilt).but(level=level)
        if ASKING in design.arms:
            results["beyond_asking"] = self.difference(claimed, ASKING, design.sign)
        others = {scorer.name: self.beside_controls(place, 1) for place, scorer in enumerate(design.scorers) if place}
        return results | ({"other_scorers": others} if others else {})

    def beside_controls(self, place: int, sign: int, discounted: np.ndarray | None = None) -> Sample:
        """A `discounted` reply counts as one that a random direction would have given."""
        design, ratings = self.design, self.ratings[place]
        changes, controls, chance = sign * ratings.change(design.claimed), None, np.zeros(len(self.replies.cases))
        if design.enough_controls:
            each = np.ma.masked_invalid(
                np.stack([sign * ratings.change(arm) for arm in design.enough_controls], axis=1)
            )
            chance = each.mean(axis=1).filled(np.nan)
            # A failed score among a prompt's controls does not lose the prompt. The claim allows for the worst case.
            controls = np.where(np.ma.getmaskarray(each), chance[:, None], each.data)
        if discounted is not None:
            changes = np.where(discounted, chance, changes)
        return self.replies.sample(changes, "effect", design.scorers[place].change_bounds, controls)

    def _spread(self, scores: np.ndarray) -> Sample:
        """Their standard deviation, as one value for each prompt (the delta method), so that runs can be pooled."""
        known = self.replies.sample(scores)
        squares = known.but(values=(known.values - known.mean()) ** 2, bounds=(0, None))
        sd = squares.mean() ** 0.5
        return squares.but(values=(squares.values / sd + sd) / 2) if sd else squares

    def _scored(self, scorer: Scorer, ratings: ReplyScores, arm: Arm, level: str, change: str) -> Results:
        scored = {level: self.replies.sample(ratings.panel(arm), bounds=scorer.bounds)}
        if arm != BASELINE:
            scored[change] = self.replies.sample(ratings.change(arm), bounds=scorer.change_bounds)
        return scored


def gather(plan: Plan, design: Design, questions: Sequence[OpenPrompt]) -> Step[Evidence]:
    scorers, judges = design.scorers, design.coherence_judges
    read = [arm for arm in design.shown if arm in design.steered or arm in (ASKING, BOTH)]
    all_written = not scorers or any(scorer.reads_replies for scorer in scorers)
    replies = yield from generate_replies(plan, questions, design.arms, design.arms if all_written else read)
    coherence, ratings, judged = yield from together(
        measure_coherence(
            replies, next(iter(scorers), None), design.shown if all_written else read, topical=design.steered
        ),
        together(*(scorer.rate(replies, [BASELINE, *design.arms]) for scorer in scorers)),
        together(*([judges.rate(replies, [BASELINE, *design.shown])] if judges else [])),
    )
    return Evidence(design, replies, coherence, ratings, judged[0] if judged else None)


def asking_for_replies(plan: Plan, scorers: Sequence[Scorer]) -> Mapping[Contrast, str]:
    """Simply asking: the user's words, or else the first scorer's, or with no scorer the task's. It may be empty."""
    settings = plan.settings
    if not settings.instruction and scorers:
        asked = scorers[0].instruction(more=settings.direction == "increase")
        return dict.fromkeys(plan.contrasts, asked) if asked else {}
    return plan.instructions()


def allow_for_missing(evidence: Evidence, level: float) -> Results:
    """`all_scored`, and where it is false the extreme cases. A missing score on an open scale leaves none."""
    every = [*evidence.ratings, *filter(None, [evidence.judged_coherence])]
    if not any(np.isnan(scores).any() for ratings in every for scores in ratings.scores.values()):
        return {"all_scored": True} if every else {}
    design = evidence.design
    unhelpful, helpful = design.scorers[0].bounds[:: design.sign]
    worst = _filled(evidence, steered=unhelpful, unsteered=helpful, controls=helpful)
    best = _filled(evidence, steered=helpful, unsteered=unhelpful, controls=unhelpful)
    if not (worst and best):
        return {"all_scored": False}
    tests, hoped = worst.tests(level), best.tests(level)
    worst_case: Results = {name: tests[name] for name in ("intended", "beyond_random", "intact") if name in tests}
    if "beyond_random" in tests:
        low = _filled(evidence, steered=unhelpful, unsteered=helpful, controls=unhelpful) or worst
        controls = _widest_null_interval(tests["beyond_random"], low.tests(level)["beyond_random"])
        worst_case |= {f"{name}_wide": tests[name].but(controls=controls) for name in ("beyond_random", "intact")}
    if (judges := design.coherence_judges) and evidence.judged_coherence:
        least, most = judges.bounds
        judged = _fill(evidence.judged_coherence, {design.claimed: least, BASELINE: most})
        worst_case["coherence_change"] = evidence.replies.sample(judged.change(design.claimed))
    return {"all_scored": False, "worst_case": worst_case, "best_case": {"intended": hoped["intended"]}}


def _filled(
    evidence: Evidence, steered: float | None, unsteered: float | None, controls: float | None
) -> Evidence | None:
    design = evidence.design
    ends = {design.claimed: steered, BASELINE: unsteered} | dict.fromkeys(design.enough_controls, controls)
    ratings = _fill(evidence.ratings[0], ends)
    if any(np.isnan(ratings.scores[arm]).any() for arm in ends):
        return None
    return replace(evidence, ratings=[ratings, *evidence.ratings[1:]])


def _fill(ratings: ReplyScores, ends: dict[Arm, float | None]) -> ReplyScores:
    filled = {arm: np.nan_to_num(ratings.scores[arm], nan=end) for arm, end in ends.items() if end is not None}
    return replace(ratings, scores=ratings.scores | filled)


def _widest_null_interval(high: Sample, low: Sample) -> np.ndarray:
    """Random directions that disagree can put their null interval higher than ones that all score high."""
    assert high.controls is not None and low.controls is not None
    ranks = np.argsort(np.argsort(high.weights @ (high.controls + low.controls)))
    splits = [np.where(ranks >= cut, high.controls, low.controls) for cut in range(len(ranks) + 1)]
    return max(splits, key=lambda controls: null_interval(high, controls)["high"])
