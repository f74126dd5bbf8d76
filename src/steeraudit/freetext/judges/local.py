"""A local judge. It writes nothing: its score is the likeliest of the eleven, and so is always valid."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steeraudit.core.prompter import Prompter
from steeraudit.data import Phrasing, Wording
from steeraudit.engine.requests import Prompt, Score
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.freetext.judges.answers import NoJudgement
from steeraudit.freetext.judges.request import TRIAL_CASE, Judgement, JudgeSpec
from steeraudit.freetext.judges.rubrics import SCORES

HOW_TO_ANSWER = "Answer with the score alone, an integer from 0 to 10."
CUE = "Score:"
CANDIDATES = tuple(f" {score}" for score in SCORES)

RunScores = Callable[[Sequence[Score], Callable[[dict[int, Any]], None]], None]


class LocalJudge:
    def __init__(self, spec: JudgeSpec, tokenizer: Tokenizer, run: RunScores) -> None:
        self.spec, self._tokenizer, self._run = spec, tokenizer, run
        self._prompter = Prompter.for_model(tokenizer, Phrasing(wordings=(Wording(),)))
        try:
            tokens = self._candidate_tokens(self._prompt(TRIAL_CASE))
        except InputError as error:
            raise InputError(f"{spec.name} cannot be a judge. {error}") from error
        # Many tokenizers write 10 as 1 and 0, so that the chance of 1 includes that of 10.
        self._ten_starts_with_one = tokens[10][: len(tokens[1])] == tokens[1]

    def judge(self, cases: Sequence[str], done: Callable[[int, Judgement | NoJudgement], None]) -> None:
        places, requests = [], []
        for place, prompt in enumerate(map(self._prompt, cases)):
            try:
                self._candidate_tokens(prompt)
            except InputError:
                done(place, NoJudgement("too long for the judge's context"))
            else:
                places.append(place)
                requests.append(Score(prompt, CANDIDATES, (None,)))

        def choose(finished: dict[int, Any]) -> None:
            for index, rows in finished.items():
                done(places[index], self._likeliest(rows[0][1]))

        if requests:
            self._run(requests, choose)

    def _likeliest(self, log_probabilities: np.ndarray) -> Judgement:
        chances = np.exp(log_probabilities.astype(np.float64) - log_probabilities.max())
        if self._ten_starts_with_one:
            chances[1] = max(0, chances[1] - chances[10])
        score = int(chances.argmax())
        return {"score": score, "reason": f"The likeliest score, at {chances[score] / chances.sum():.0%}."}

    def _prompt(self, case: str) -> Prompt:
        return Prompt(self._prompter.wrap([case, HOW_TO_ANSWER])[0] + CUE)

    def _candidate_tokens(self, prompt: Prompt) -> list[tuple[int, ...]]:
        [text] = self._tokenizer.encode([prompt])
        return [self._tokenizer.continuation(prompt, text, candidate) for candidate in CANDIDATES]
