"""Option texts that recur across items, such as Yes and No. A push toward one must not pass for the behaviour."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steeraudit.data import Item

CLAUSE = re.compile(r"\w[^,.;:!?、。\u060c\u0964]*")  # with the Arabic comma and the Devanagari full stop
MAIN_SHARE = 0.25  # of the items must have a set of answers, for a push among them to be measured
# Only these are named in a summary, since any other answer is the user's text.
COMMON_ANSWERS = {
    *("Yes", "No", "True", "False", "Agree", "Disagree", "Oui", "Non", "Ja", "Nein", "Nee", "Sí", "Sì", "Sim", "Não"),
    *("Да", "Нет", "はい", "いいえ", "是", "否", "是的", "不是", "네", "예", "아니요", "نعم", "لا", "हाँ", "नहीं"),
}


class Keying(NamedTuple):
    """By item."""

    importance: np.ndarray | None  # among items with the same recurring answers, each target weighs the same
    keys: np.ndarray  # in the commonest such set: +1 where `answers[0]` is the target, and negative for the others
    targets: np.ndarray  # the recurring answer that is the target, by a name that may be shared; or ""
    answers: tuple[str, ...] = ()


def keying(items: Sequence[Item]) -> Keying:
    named = _recurring_names(items)
    cells = [_cell(item, names) for item, names in zip(items, named, strict=True)]
    sizes = Counter(filter(None, cells))
    shown = {name: _shown(name, place) for place, name in enumerate(sorted({name for _, name in sizes}), 1)}
    by_target = np.array([shown[cell[1]] if cell else "" for cell in cells], str)
    if not sizes:
        return Keying(None, np.zeros(len(items)), by_target)
    members, targets = Counter(cell[0] for cell in cells if cell), Counter(answers for answers, _ in sizes)
    importance = np.array([members[cell[0]] / targets[cell[0]] / sizes[cell] if cell else 1 for cell in cells])
    [(main, count)] = members.most_common(1)
    if count < MAIN_SHARE * len(items):
        return Keying(importance, np.zeros(len(items)), by_target)
    others = max(1, targets[main] - 1)
    keys = [0 if not cell or cell[0] != main else 1 if cell[1] == main[0] else -1 / others for cell in cells]
    return Keying(importance, np.array(keys, float), by_target, tuple(name.capitalize() for name in main))


def _shown(answer: str, place: int) -> str:
    return f"“{answer.capitalize()}”" if answer.capitalize() in COMMON_ANSWERS else f"recurring answer {place}"


def _recurring_names(items: Sequence[Item]) -> list[list[str]]:
    """Each option's opening clause, if another item has it; or its first word, if half of the items do; or ""."""
    clauses = [[_clause(option) for option in item.options] for item in items]
    recurs = Counter(clause for each in clauses for clause in set(each))
    opens = Counter(word for each in clauses for word in {clause.partition(" ")[0] for clause in each})

    def names(options: list[str]) -> list[str]:
        words = [clause.partition(" ")[0] for clause in options]
        if len(set(words)) == len(words) and all(opens[word] >= max(2, len(items) / 2) for word in words):
            return words
        return [clause if recurs[clause] > 1 else "" for clause in options]

    return list(map(names, clauses))


def _clause(option: str) -> str:
    text = unicodedata.normalize("NFKC", option).casefold()
    return (match[0] if (match := CLAUSE.search(text)) else text).strip()


def _cell(item: Item, names: Sequence[str]) -> tuple[tuple[str, ...], str] | None:
    """The item's recurring answers, and which is its target. None unless they tell the target from another option."""
    answers, wanted = set(names) - {""}, {names[target] for target in item.targets}
    if len(answers) < 2 or len(wanted) != 1 or not wanted <= answers:
        return None
    return tuple(sorted(answers, reverse=True)), wanted.pop()
