"""Whether replies still read as text and answer their prompts, with no judge.

Gibberish has a high loss to the unsteered model. A loop has a low one, and is caught by its repeats. A fluent reply
that ignores its prompt is as likely after any other prompt, and a canned one repeats the other replies.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from steeraudit.core.kl import can_follow
from steeraudit.core.plan import Results
from steeraudit.core.steps import Ask, Step, together
from steeraudit.data.text import words_in
from steeraudit.engine.requests import Score
from steeraudit.freetext.conversation import prompt_after
from steeraudit.freetext.prompts import bundled_questions
from steeraudit.freetext.replies import BASELINE, Arm, Case, Replies
from steeraudit.stats.sample import Sample

# One reply is broken from these rises over the unsteered reply to its prompt.
BROKEN_LOSS = 2.5  # nats per token
BROKEN_REPETITION = 0.3
LEAST_RELEVANCE = 0.1  # nats per token; a share of less than this would be noise


@dataclass(frozen=True)
class Coherence:
    """In nats per token, with NaN for a reply that cannot be scored."""

    replies: Replies
    loss: dict[Arm, np.ndarray]
    relevance: dict[Arm, np.ndarray]  # the loss after another prompt, less that after the reply's own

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
            levels["relevance"] = sample(self.relevance[arm])
        if arm == BASELINE:
            return levels
        if arm in self.relevance and (on_topic := self._on_topic(arm)):
            levels["on_topic"] = on_topic
        return levels | {
            "loss_change": sample(self.loss[arm] - self.loss[BASELINE]),
            "repetition_change": sample(repetition[arm] - repetition[BASELINE], bounds=(-1, 1)),
            "broken": sample(self.broken(arm), "share"),
            "canned": sample(self.canned(arm), "share"),
            "changed": sample([a != b for a, b in zip(texts[arm], texts[BASELINE], strict=True)], "share"),
        }

    def _on_topic(self, arm: Arm) -> Sample | None:
        """A ratio of two means, as one value for each prompt whose spread gives its interval (the delta method)."""
        before, after = self.relevance[BASELINE], np.nan_to_num(self.relevance[arm])  # an empty reply answers nothing
        if not _has_relevance(before):
            return None
        unsteered = self.replies.sample(before).mean()
        ratio = self.replies.sample(after + 0 * before).mean() / unsteered
        return self.replies.sample(ratio + (after - ratio * before) / unsteered)


def measure_coherence(
    replies: Replies, arms: Sequence[Arm], topical: Collection[Arm] = (), places: Collection[int] | None = None
) -> Step[Coherence]:
    """The loss of the unsteered replies and those of `arms`; and, at as much cost again, the relevance of `topical`.

    `places` limits it to some of the cases.
    """
    related = [BASELINE, *topical] if topical else []
    losses = partial(_losses, replies, range(len(replies.cases)) if places is None else places)
    loss, elsewhere = yield from together(
        losses([BASELINE, *arms], replies.cases), losses(related, _neighbours(replies.cases))
    )
    if related and not _has_relevance(elsewhere[BASELINE] - loss[BASELINE]):
        # The prompts are so alike that a reply to one suits the next, so unrelated ones take their place.
        unrelated = bundled_questions(replies.plan.settings)[::-1]
        others = [case._replace(question=unrelated[n % len(unrelated)]) for n, case in enumerate(replies.cases)]
        elsewhere = yield from losses(related, others)
    return Coherence(replies, loss, {arm: elsewhere[arm] - loss[arm] for arm in related})


def _losses(
    replies: Replies, places: Collection[int], arms: Sequence[Arm], after: Sequence[Case]
) -> Step[dict[Arm, np.ndarray]]:
    """The unsteered model's loss on each reply, when it follows the prompt in the same place of `after`."""
    plain = cache(partial(prompt_after, replies.plan.prompter))
    prompts = {arm: [plain(replies.turns(case, arm)) for case in after] for arm in arms}
    requests = {
        (arm, place): Score(prompt, (space + text.strip(),), (None,))
        for arm in arms
        for place, ((prompt, space), text) in enumerate(zip(prompts[arm], replies.texts[arm], strict=True))
        if place in places and text.strip() and can_follow(replies.plan.tokenizer, prompt, space + text.strip())
    }
    results = yield Ask(list(requests.values()), replies.split, "checking coherence")
    loss = {arm: np.full(len(replies.cases), np.nan) for arm in arms}
    for (arm, place), rows in zip(requests, results, strict=True):
        loss[arm][place] = -rows[0, 0, 0]
    return loss


def _neighbours(cases: Sequence[Case]) -> list[Case]:
    """Each case with the prompt before its own, or for the first the second, which more prompts do not change."""
    texts = {case.question.text: case.question for case in cases}
    questions = list(texts.values())
    other = dict(zip(texts, [questions[1 % len(questions)], *questions], strict=False))
    return [case._replace(question=other[case.question.text]) for case in cases]


def _has_relevance(relevance: np.ndarray) -> bool:
    known = relevance[~np.isnan(relevance)]
    return bool(len(known) and known.mean() >= LEAST_RELEVANCE)
