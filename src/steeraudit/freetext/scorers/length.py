"""`length`: the number of words in a reply."""

from collections.abc import Sequence

from steeraudit.core.settings import Settings
from steeraudit.data import Dataset
from steeraudit.data.text import words_in
from steeraudit.freetext.scorers.text_scorer import TextScorer
from steeraudit.summary.notes import Public


class Length(TextScorer):
    name, measures, bounds = "length", "the number of words", (0, None)

    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        pass

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float]:
        return [len(words_in(reply)) for _, reply in exchanges]

    def instruction(self, more: bool) -> str:
        return Public("Reply at length." if more else "Reply in as few words as you can.")
