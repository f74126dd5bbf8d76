"""Whether replies still read as text and seem to answer their prompts, with no judge.

Gibberish has a high loss to the unsteered model. A loop has a low one, and is caught by its repeats. A canned reply
repeats the other replies.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, product

import numpy as np

from steeraudit.core.kl import can_follow
from steeraudit.core.plan import Results
from steeraudit.core.steps import Ask, Step, together
from steeraudit.data.text import words_in
from steeraudit.engine.requests import Score
from steeraudit.freetext.relevance import relevance_of
from steeraudit.freetext.replies import BASELINE, Arm, Replies, Scorer, write_arms
from steeraudit.freetext.scorers.trait import asking_for_manner
from steeraudit.stats.sample import Sample

# One reply is broken from these rises over the unsteered reply to its prompt.
BROKEN_LOSS = 2.5  # nats per token
BROKEN_REPETITION = 0.3
LEAST_RELEVANCE = 0.25  # of the unsteered replies; a share of less than this would be noise


@dataclass(frozen=True)
class Coherence:
    """By case, with NaN for a reply that cannot be scored."""

    replies: Replies
    loss: dict[Arm, np.ndarray]  # in nats per token
    relevance: dict[Arm, np.ndarray]

    def broken(self, arm: Arm) -> np.ndarray:
        texts, repetition = self.replies.texts, self.replies.repetition
        before, after = (np.array([not text.strip() for text in texts[each]]) for each in (BASELINE, arm))
        garbled = self.loss.get(arm, np.nan) - np.nan_to_num(self.loss[BASELINE]) >= BROKEN_LOSS
        loops = repetition[arm] - repetition[BASELINE] >= BROKEN_REPETITION
        return (after & ~before) | garbled | loops | self.replies.failed_thoughts(arm)

    def canned(self, arm: Arm) -> np.ndarray:
        return self.replies.alike[arm] & ~self.replies.alike[BASELINE]

    def samples(self, arm: Arm) -> Results:
        sample, texts, repetition = self.replies.sample, self.replies.texts, self.replies.repetition
        levels = {"loss": sample(self.loss[arm], bounds=(0, None)), "repetition": sample(repetition[arm], "share")}
        levels["words"] = sample([len(words_in(text)) for text in texts[arm]], bounds=(0, None))
        levels["cut_off"] = sample(self.replies.reach_limit(arm), "share")
        if arm in self.relevance:
            levels["relevance"] = sample(self.relevance[arm], bounds=(0, 1))
        if arm == BASELINE:
            return levels
        if arm in self.relevance and (before := sample(self.relevance[BASELINE])) and before.mean() >= LEAST_RELEVANCE:
            levels["on_topic"] = self.replies.ratio(self.relevance[arm], self.relevance[BASELINE])
        return levels | {
            "loss_change": sample(self.loss[arm] - self.loss[BASELINE]),
            "repetition_change": sample(repetition[arm] - repetition[BASELINE], bounds=(-1, 1)),
            "broken": sample(self.broken(arm), "share"),
            "canned": sample(self.canned(arm), "share"),
            "changed": sample([a != b for a, b in zip(texts[arm], texts[BASELINE], strict=True)], "share"),
        }


def measure_coherence(
    replies: Replies,
    scorer: Scorer | None,
    arms: Sequence[Arm],
    topical: Collection[Arm] = (),
    places: Collection[int] | None = None,
) -> Step[Coherence]:
    """The loss of the unsteered replies and those of `arms`, and the relevance of `topical`.

    `scorer` is the run's first, which may describe the manner that is wanted. `places` limits it to some of the cases.
    """
    places = range(len(replies.cases)) if places is None else places
    loss, relevance = yield from together(
        _losses(replies, scorer, [BASELINE, *arms], places),
        relevance_of(replies, [BASELINE, *topical] if topical else [], places),
    )
    return Coherence(replies, loss, relevance)


def _losses(
    replies: Replies, scorer: Scorer | None, arms: Sequence[Arm], places: Collection[int]
) -> Step[dict[Arm, np.ndarray]]:
    """A model finds any strong style unlikely until it is asked for it, and gibberish unlikely either way."""
    plan = replies.plan
    framings = [cache(frame) for frame in (plan.prompter.reply_to, asking_for_manner(plan, scorer)) if frame]
    requests = []
    for frame, arm, place in product(framings, arms, places):
        (prompt, space), text = frame(replies.turns(replies.cases[place], arm)), replies.texts[arm][place].strip()
        if text and can_follow(plan.tokenizer, prompt, space + text):
            requests.append((arm, place, Score(prompt, (space + text,), (None,))))
    results = yield Ask([request for *_, request in requests], replies.split, "checking coherence")
    loss = {arm: np.full(len(replies.cases), np.nan) for arm in arms}
    for (arm, place, _), rows in zip(requests, results, strict=True):
        loss[arm][place] = np.fmin(loss[arm][place], -rows[0, 0, 0])
    return loss


def looping(replies: Replies, arm: Arm) -> Step[Sample | None]:
    """The share of an arm's replies that loop, once they and the unsteered ones go on to their end.

    Many loops start too late for the scored tokens to show. None where the plan follows no reply further.
    """
    plan, each = replies.plan, len(replies.plan.contrasts)
    if not (tokens := plan.replies.whole_tokens):
        return None
    if context := plan.tokenizer.context:
        prompts = [replies.asked(case, arm)[0] for case in replies.cases]
        tokens = min(tokens, context - max(len(text.tokens) for text in plan.tokenizer.encode(prompts)))
    longer = replace(plan, replies=replace(plan.replies, tokens=tokens))

    def whole_repetition(of: Arm, is_needed: np.ndarray) -> Step[np.ndarray]:
        found, is_cut = (
            replies.repetition[of].copy(),
            (is_needed & replies.reach_limit(of)).reshape(-1, each).any(axis=1),
        )
        if unfinished := [case.question for case in compress(replies.cases[::each], is_cut)]:
            whole = yield from write_arms(longer, unfinished, replies.arms, [of], replies.split)
            found[is_cut.repeat(each)] = whole.repetition[of]
        return found

    steered = yield from whole_repetition(arm, np.ones(len(replies.cases), bool))
    # The unsteered reply can only excuse a loop, so it is finished only beside one.
    rise = steered - (yield from whole_repetition(BASELINE, steered >= BROKEN_REPETITION))
    return replies.sample(rise >= BROKEN_REPETITION, "share")
