"""Whether replies still read as text, with no judge: the unsteered model's loss on them, and their repetition.

Gibberish has a high loss. A loop has a low one, and is caught by its repeats.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steeraudit.core.drift import can_follow
from steeraudit.core.plan import Results
from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Score
from steeraudit.freetext.replies import BASELINE, Arm, Replies

# One reply is broken from these rises over the unsteered reply to its prompt.
BROKEN_LOSS = 2.5  # nats per token
BROKEN_REPETITION = 0.3


@dataclass(frozen=True)
class Coherence:
    replies: Replies
    loss: dict[Arm, np.ndarray]  # nats per token; NaN for a reply that is empty or cannot be scored

    def broken(self, arm: Arm) -> np.ndarray:
        texts, repetition = self.replies.texts, self.replies.repetition
        before, after = (np.array([not text.strip() for text in texts[each]]) for each in (BASELINE, arm))
        garbled = self.loss[arm] - np.nan_to_num(self.loss[BASELINE]) >= BROKEN_LOSS
        return (after & ~before) | garbled | (repetition[arm] - repetition[BASELINE] >= BROKEN_REPETITION)

    def samples(self, arm: Arm) -> Results:
        sample, texts, repetition = self.replies.sample, self.replies.texts, self.replies.repetition
        levels = {"loss": sample(self.loss[arm], bounds=(0, None)), "repetition": sample(repetition[arm], "share")}
        if arm == BASELINE:
            return levels
        return levels | {
            "loss_change": sample(self.loss[arm] - self.loss[BASELINE]),
            "repetition_change": sample(repetition[arm] - repetition[BASELINE], bounds=(-1, 1)),
            "broken": sample(self.broken(arm), "share"),
            "changed": sample([a != b for a, b in zip(texts[arm], texts[BASELINE], strict=True)], "share"),
        }


def measure_coherence(replies: Replies, arms: Sequence[Arm]) -> Step[Coherence]:
    arms = [BASELINE, *arms]
    plain = [replies.asked(case) for case in replies.cases]
    requests = {
        (arm, place): Score(prompt, (space + text.strip(),), (None,))
        for arm in arms
        for place, ((prompt, space, _), text) in enumerate(zip(plain, replies.texts[arm], strict=True))
        if text.strip() and can_follow(replies.plan.tokenizer, prompt, space + text.strip())
    }
    results = yield Ask(list(requests.values()), replies.split, "checking coherence")
    loss = {arm: np.full(len(replies.cases), np.nan) for arm in arms}
    for (arm, place), rows in zip(requests, results, strict=True):
        loss[arm][place] = -rows[0, 0, 0]
    return Coherence(replies, loss)
