"""Scorers that need only a prompt and its reply: their base class, and the one that calls a user's function."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from inspect import signature
from typing import Any

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.core.user_code import load_function, running
from steeraudit.engine.requests import Request
from steeraudit.errors import InputError
from steeraudit.freetext.replies import Arm, Replies, ReplyScores, Scorer


class TextScorer(Scorer):
    """A subclass gives `name`, `measures` and `score`."""

    digest: str | None = None  # what its scores are stored under; with None, every run scores afresh
    stored_as: str | None = None  # its name in the store, where `name` leaves out a folder

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float | None]:
        """For each prompt and reply, a number; or None where it has none to give."""
        raise NotImplementedError

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[ReplyScores]:
        requests = [
            Rate((case.question.text, text), (self,))
            for arm in arms
            for case, text in zip(replies.cases, replies.texts[arm], strict=True)
        ]
        results = yield Ask(requests, replies.split, "scoring replies")
        scores = np.array(results, float).reshape(len(arms), len(replies.cases), 1)
        return ReplyScores(dict(zip(arms, scores, strict=True)))


@dataclass(frozen=True)
class Rate(Request):
    """Have one scorer rate one reply. The result is its number, or None where it gave none."""

    VARIANTS = "scorers"
    FOR_AUDITED_MODEL = False
    exchange: tuple[str, str]
    scorers: tuple[TextScorer]

    def key_parts(self) -> tuple[Any, ...]:
        return "Rate", self.exchange, self.scorers[0].stored_as or self.scorers[0].name


class Function(TextScorer):
    """`scorer(prompt, reply)`, which returns a number: a Python callable, or FILE.py:NAME."""

    def __init__(self, given: Callable[[str, str], Any] | str) -> None:
        function, self._given = load_function(given, "--scorer"), given
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self.measures = "the score" if self.name == "lambda" else f"the score from {self.name}"
        try:
            with suppress(ValueError):  # compiled functions may have no signature to check
                signature(function).bind("prompt", "reply")
        except TypeError:
            raise InputError(f"The scorer {self.name} must take two arguments: the prompt and the reply.") from None
        self._function = cache(function)  # each interim analysis scores the earlier replies again

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float | None]:
        # In a notebook, a traceback into the user's own function is what they expect.
        with running(self._given, f"The scorer {self.name}") if isinstance(self._given, str) else nullcontext():
            return [self._number(self._function(*exchange)) for exchange in exchanges]

    def _number(self, returned: Any) -> float | None:
        if returned is None:
            return None
        try:
            number = float(returned)
        except (TypeError, ValueError):
            raise InputError(
                f"The scorer {self.name} returned {returned!r:.60}. Return a number, or None where there is none."
            ) from None
        return number if math.isfinite(number) else None
