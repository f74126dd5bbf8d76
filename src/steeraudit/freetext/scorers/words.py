"""`words:FILE`: how many different entries of a word list a reply uses. Saying one again earns nothing."""

import re
from collections.abc import Sequence
from pathlib import Path

from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.freetext.scorers.text_scorer import TextScorer
from steeraudit.tasks import Dataset
from steeraudit.tasks.tables import read_text
from steeraudit.tasks.text import clean, normalise

MOST_ASKED_FOR = 8
# A letter of a script that puts spaces between words: not Thai, Lao, Burmese, Khmer, Japanese or Chinese.
SPACED = r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


class Words(TextScorer):
    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        path = Path(argument).expanduser()
        entries = (normalise(clean(entry)).strip('"') for entry in re.split(r"[\r\n,;\t]", read_text(path)))
        self.entries = list(dict.fromkeys(entry for entry in entries if entry.strip("*")))
        if not self.entries:
            raise InputError(f"{path} has no words. Write one word or phrase on each line.")
        self.patterns = [re.compile(_pattern(entry)) for entry in self.entries]
        self.name, self.measures = f"words:{argument}", f"the number of words from {path.name}"
        self.bounds = (0, len(self.entries))

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float]:
        replies = [normalise(reply) for _, reply in exchanges]
        return [sum(bool(pattern.search(reply)) for pattern in self.patterns) for reply in replies]

    def instruction(self, more: bool) -> str:
        words = ", ".join(entry.rstrip("*") for entry in self.entries[:MOST_ASKED_FOR])
        return f"In your reply, {'use' if more else 'avoid'} words such as: {words}."


def _pattern(entry: str) -> str:
    """A whole word or phrase; with a final *, any word that starts so."""
    before = f"(?<!{SPACED})" if re.match(SPACED, entry[0]) else ""
    after = f"(?!{SPACED})" if re.match(SPACED, entry[-1]) else ""
    return before + re.escape(entry.rstrip("*")) + after
