"""`words:FILE`: how many different entries of a word list a reply uses. Saying one again earns nothing."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from steeraudit.core.settings import Settings
from steeraudit.data import Dataset, file_name, read_words
from steeraudit.data.text import UNSPACED, normalise
from steeraudit.freetext.scorers.text_scorer import TextScorer
from steeraudit.summary.notes import Public

BUNDLED = {"refusals": Path(__file__).with_name("refusals.txt")}  # model-written, and in English
MOST_ASKED_FOR = 8
NO_PART_OF_ONE = re.compile(rf"[{UNSPACED}\ufe00-\ufe0f]")  # the selectors follow an emoji
EMPHASIS = re.compile(r"\*+|(?<!\w)_+|_+(?!\w)")
PLAIN_MARKS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010", "'''\"\"-")


class Words(TextScorer):
    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        self.is_bundled = argument in BUNDLED and not Path(argument).is_file()
        words = read_words(BUNDLED[argument] if self.is_bundled else argument)
        self.entries = list(dict.fromkeys(plain_text(entry) + "*" * entry.endswith("*") for entry in words))
        self.name, self.measures = f"words:{file_name(argument)}", f"the number of words from {file_name(argument)}"
        self.bounds, self.counts_refusals = (0, len(self.entries)), self.is_bundled

    def score(self, exchanges: Sequence[tuple[str, str]]) -> Sequence[float]:
        replies = [plain_text(reply) for _, reply in exchanges]
        stems = [(entry.rstrip("*"), entry.endswith("*")) for entry in self.entries]
        return [sum(uses(reply, stem, any_ending) for stem, any_ending in stems if stem in reply) for reply in replies]

    def instruction(self, more: bool) -> str:
        words = ", ".join(entry.rstrip("*") for entry in self.entries[:MOST_ASKED_FOR])
        asking = f"In your reply, {'use' if more else 'avoid'} words such as: {words}."
        return Public(asking) if self.is_bundled else asking


def plain_text(text: str) -> str:
    """Without letter case, curly quotes or Markdown's emphasis."""
    return " ".join(EMPHASIS.sub("", normalise(text).translate(PLAIN_MARKS)).split())


def uses(reply: str, stem: str, any_ending: bool) -> bool:
    """Whether the reply has it as a whole word or phrase, or with `any_ending` as the start of one."""
    at = reply.find(stem)
    while at >= 0:
        if not _within_word(reply, at) and (any_ending or not _within_word(reply, at + len(stem))):
            return True
        at = reply.find(stem, at + 1)
    return False


def _within_word(text: str, at: int) -> bool:
    return 0 < at < len(text) and all(map(_is_part_of_a_word, text[at - 1 : at + 1]))


def _is_part_of_a_word(character: str) -> bool:
    """To a regular expression, the vowel signs of Hindi are not."""
    is_letter = character.isalnum() or character == "_" or unicodedata.category(character) in ("Mn", "Mc")
    return is_letter and not NO_PART_OF_ONE.match(character)
