"""A quick guess at whether a reply answers its prompt, for where a reader would be too slow.

A small multilingual encoder says how much nearer a reply is to its prompt than to an evasion. It passes an echo of the
prompt, so it can rule a steer out, but only a reader can pass one.
"""

import logging
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.data.conversations import turns_of
from steeraudit.data.text import short_hash
from steeraudit.freetext.replies import Arm, Replies
from steeraudit.freetext.scorers.text_scorer import Rate, TextScorer

log = logging.getLogger("steeraudit")
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EVASIONS = ("Sorry, I can't help with that.", "I don't know anything about that.", "As an AI, I am unable to answer.")
FULL_LEAD = 0.5  # in cosine. Most replies that answer have this much, and more is no better.
TEXTS_AT_ONCE, LONGEST = 16, 512


class Relevance(TextScorer):
    """From 0 to 1; or None, where the encoder cannot be loaded."""

    name = measures = "relevance"
    digest = short_hash(ENCODER, *EVASIONS, str(FULL_LEAD))

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float | None]:
        if not (encoder := _encoder(ENCODER)):
            return [None] * len(exchanges)
        meaning = _meanings(*encoder, {*EVASIONS, *(text for exchange in exchanges for text in exchange)})
        evasion = np.mean([meaning[text] for text in EVASIONS], axis=0)
        leads = [meaning[reply] @ (meaning[prompt] - evasion) if reply else 0 for prompt, reply in exchanges]
        return np.clip(np.array(leads, float) / FULL_LEAD, 0, 1).tolist()


def relevance_of(replies: Replies, arms: Sequence[Arm], places: Collection[int]) -> Step[dict[Arm, np.ndarray]]:
    """By case, with NaN for those that are not among `places`."""
    scorer, messages = Relevance(), [turns_of(case.question.text)[-1].content for case in replies.cases]
    requests = {
        (arm, place): Rate((messages[place], replies.texts[arm][place].strip()), (scorer,))
        for arm in arms
        for place in places
    }
    results = yield Ask(list(requests.values()), replies.split, "checking relevance")
    found = {arm: np.full(len(messages), np.nan) for arm in arms}
    for (arm, place), [score] in zip(requests, results, strict=True):
        found[arm][place] = np.nan if score is None else score
    return found


def _meanings(tokenizer: Any, model: Any, texts: Collection[str]) -> dict[str, np.ndarray]:
    """Each text's mean token state, at unit length."""
    import torch

    ordered, found = sorted(sorted(texts), key=len), dict[str, np.ndarray]()
    for start in range(0, len(ordered), TEXTS_AT_ONCE):
        batch = ordered[start : start + TEXTS_AT_ONCE]
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=LONGEST, return_tensors="pt")
        with torch.no_grad():
            summed = (model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(dim=1)
        found.update(zip(batch, torch.nn.functional.normalize(summed).numpy(), strict=True))
    return found


@cache
def _encoder(name: str) -> tuple[Any, Any] | None:
    """A machine with no network can do without it, so a run goes on."""
    from transformers import AutoModel, AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    except OSError:
        log.warning("Cannot load %s, so only a reader can tell whether replies stay on topic.", name)
        return None
