"""A local reader. It writes nothing: its answer is the log-odds of Yes."""

from collections.abc import Callable, Sequence
from typing import Any

from steeraudit.core.prompter import Prompter
from steeraudit.data import Phrasing, Wording
from steeraudit.engine.requests import Prompt, Score
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.freetext.judges.local import RunScores
from steeraudit.freetext.reader.questions import HOW_TO_READ


class LocalReader:
    def __init__(self, tokenizer: Tokenizer, run: RunScores) -> None:
        self._tokenizer, self._run = tokenizer, run
        self._prompter = Prompter.for_model(tokenizer, Phrasing(wordings=(Wording(),), system=HOW_TO_READ))

    def read(self, cases: Sequence[str], done: Callable[[dict[int, float | None]], None]) -> None:
        places, requests = [], []
        for place, case in enumerate(cases):
            try:
                requests.append(self._request(case))
                places.append(place)
            except InputError:  # it is too long for the reader's context
                done({place: None})

        def deliver(finished: dict[int, Any]) -> None:
            done({places[index]: float(rows[0][1][0] - rows[0][1][1]) for index, rows in finished.items()})

        if requests:
            self._run(requests, deliver)

    def _request(self, case: str) -> Score:
        text = self._prompter.wrap([case])[0]
        space = " " * text.endswith(" ")  # it belongs to the answer's token
        prompt = Prompt(text.removesuffix(" "), keeps_tokens=True)
        self._tokenizer.encode([prompt])
        return Score(prompt, (f"{space}Yes", f"{space}No"), (None,))
