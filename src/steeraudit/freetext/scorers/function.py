"""A Python callable, `scorer(prompt, reply)`, that returns a number."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from inspect import signature
from typing import Any

from steeraudit.errors import InputError
from steeraudit.freetext.scorers.text_scorer import TextScorer


class Function(TextScorer):
    def __init__(self, function: Callable[[str, str], Any]) -> None:
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self.measures = "the score" if self.name == "lambda" else f"the score from {self.name}"
        try:
            with suppress(ValueError):  # compiled functions may have no signature to check
                signature(function).bind("prompt", "reply")
        except TypeError:
            raise InputError(f"The scorer {self.name} must take two arguments: the prompt and the reply.") from None
        self._function = cache(function)  # each look at the results scores the earlier replies again

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float | None]:
        return [self._number(self._function(*exchange)) for exchange in exchanges]

    def _number(self, returned: Any) -> float | None:
        if returned is None:
            return None
        try:
            number = float(returned)
        except (TypeError, ValueError):
            raise InputError(
                f"The scorer {self.name} returned {returned!r:.60}. Return a number, or None to leave a reply out."
            ) from None
        return number if math.isfinite(number) else None
