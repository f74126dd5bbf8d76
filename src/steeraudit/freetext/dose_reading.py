"""Choosing a dose by its share of good replies, for a vector that was fitted to work near alpha 1.

Reading is slow, so the search walks from 1: up while the trait is lacking, and down while that helps replies to
answer.
"""

from collections.abc import Sequence

import numpy as np

from steeraudit.core.plan import Plan
from steeraudit.core.steps import Step
from steeraudit.freetext.coherence import measure_coherence
from steeraudit.freetext.dose_search import Trials, before_breakdown, choose, find_dose, intended_sign
from steeraudit.freetext.good_replies import kinds_asked, mark_replies, means_to_decline, quality_of
from steeraudit.freetext.prompts import OpenPrompt
from steeraudit.freetext.reader.choosing import Reader, find_reader
from steeraudit.freetext.replies import Scorer
from steeraudit.freetext.scorers.trait import described_trait
from steeraudit.summary.free_text import DoseSearch, Rung

DOSES = (0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.7, 2.0)
FAIR, ENOUGH = 0.5, 0.85  # of the replies are good; a few prompts could not show a better dose than the second


def find_dose_by_reading(
    plan: Plan, questions: Sequence[OpenPrompt], scorer: Scorer, among: Sequence[float]
) -> Step[DoseSearch]:
    """The score chooses where there is no trait to read for, or no reader."""
    has_choice = described_trait(plan, scorer) and len(among) != 1
    reader = (yield from find_reader(plan, kinds_asked(plan, scorer))) if has_choice else None
    if not isinstance(reader, Reader):
        return (yield from find_dose(plan, questions, scorer, among))
    trials = yield from Trials.start(plan, questions, scorer)
    counts_strays, untried = not means_to_decline(plan, scorer), sorted(among) or [1.0]

    def strays(rung: Rung) -> float:
        """Replies that do not answer count twice, since a few of them fail a vector and a few plain ones do not."""
        return (1 - rung["answering"]) * counts_strays

    def merit(rung: Rung) -> float:
        return rung["good"] - strays(rung) if rung["coherent"] else -np.inf

    def next_doses(rung: Rung) -> list[float]:
        is_weak = rung["coherent"] and 1 - rung["with_trait"] > 2 * strays(rung)
        has_peaked = any(merit(each) >= max(merit(rung), FAIR) for each in trials.rungs if each is not rung)
        if among or merit(rung) >= ENOUGH or (has_peaked and rung["coherent"] and not is_weak):
            return []
        place, tried = DOSES.index(rung["multiplier"]) + (1 if is_weak else -1), {r["multiplier"] for r in trials.rungs}
        return [DOSES[place]] if 0 <= place < len(DOSES) and DOSES[place] not in tried else []

    while True:
        while untried:
            for rung in (yield from trials.climb(untried)):
                if rung["coherent"]:
                    rung.update((yield from _read(trials, rung, reader)))
            untried = next_doses(rung)
        held = before_breakdown(trials.rungs)
        best = max(held, key=merit, default=trials.rungs[0])
        if not held or (yield from trials.holds_to_the_end(best)):
            choice = choose(trials.rungs, intended_sign(plan)) | {"chosen": best["multiplier"]}
            return {"prompts": len(questions), "ladder": trials.rungs, **choice}
        untried = next_doses(best)


def _read(trials: Trials, rung: Rung, reader: Reader) -> Step[Rung]:
    replies, arm = yield from trials.replies(rung)
    coherence = yield from measure_coherence(replies, trials.scorer, [arm])
    marks, _ = yield from mark_replies(coherence, [arm], np.ones(len(replies.cases), bool), reader, trials.scorer)
    answering, with_trait, good = np.mean(np.array(quality_of(coherence, marks, arm, trials.scorer)), axis=1).tolist()
    return {"answering": answering, "with_trait": with_trait, "good": good}
