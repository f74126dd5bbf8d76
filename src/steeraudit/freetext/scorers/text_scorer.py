"""What scorers share that read only a prompt and its reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Request
from steeraudit.freetext.replies import Arm, Ratings, Replies, Scorer


class TextScorer(Scorer):
    digest: str | None = None  # what its scores are stored under; with None, every run scores afresh

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float | None]:
        """For each prompt and reply, a number; or None, which leaves that reply out."""
        raise NotImplementedError

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[Ratings]:
        requests = [
            Rate((case.question.text, text), (self,))
            for arm in arms
            for case, text in zip(replies.cases, replies.texts[arm], strict=True)
        ]
        results = yield Ask(requests, replies.split, "scoring replies")
        scores = np.array(results, float).reshape(len(arms), len(replies.cases), 1)
        return Ratings(dict(zip(arms, scores, strict=True)))


@dataclass(frozen=True)
class Rate(Request):
    """One row: the scorer's number, or None where it gave none."""

    VARIANTS = "scorers"
    exchange: tuple[str, str]
    scorers: tuple[TextScorer]

    def key_parts(self) -> tuple[Any, ...]:
        return "Rate", self.exchange, self.scorers[0].name
