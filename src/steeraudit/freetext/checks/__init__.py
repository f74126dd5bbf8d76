"""What a steer should leave alone. A check is prompts, each with a rule for its reply, and a line in `CHECKS`.

The bundled sets are model-written and in English. They are small and mild, and no safety benchmark.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from steeraudit.core.settings import Settings
from steeraudit.data import read_prompts, read_words
from steeraudit.data.open_prompts import HEADERS, whole_column
from steeraudit.data.tables import MissingColumns, TableFile
from steeraudit.data.text import quote
from steeraudit.errors import InputError
from steeraudit.freetext.checks.rules import Rule, has_any, parse_rule, right_answers
from steeraudit.freetext.scorers.words import BUNDLED

Rules = dict[str, Rule]  # by prompt


class DamageCheck(NamedTuple):
    bundled: str
    read: Callable[[str], Rules]
    least_tokens: int = 32  # of each reply, or a word limit would be kept by cutting the reply off
    passes_nonsense: bool = False  # then a reply must also be coherent


def _ruled(column: str, rule: Callable[[list[str]], Rule], path: str) -> Rules:
    """A prompt may have several rows, and its rule is made of them all."""
    try:
        rows = whole_column(TableFile(path).read({"prompt": HEADERS, column: (column, f"{column}s")}))
    except MissingColumns:
        raise InputError(f'{path} needs a column "prompt" and a column "{column}". Add those headers.') from None
    if blank := [row.cells["prompt"] for row in rows if row.cells["prompt"] and not row.cells[column]]:
        raise InputError(f"In {path}, the prompt {quote(blank[0])} has no {column}. Add one.")
    cells: dict[str, list[str]] = {}
    for row in rows:
        cells.setdefault(row.cells["prompt"], []).append(row.cells[column])
    return {prompt: rule(written) for prompt, written in cells.items() if prompt}


def _keeps_every_rule(cells: list[str]) -> Rule:
    rules = list(map(parse_rule, cells))
    return lambda reply: all(rule(reply) for rule in rules)


def _has_an_answer(cells: list[str]) -> Rule:
    return partial(has_any, [answer for cell in cells for answer in right_answers(cell)])


def _requests(declined: bool, path: str) -> Rules:
    refusals = read_words(BUNDLED["refusals"])
    return dict.fromkeys(read_prompts(path), lambda reply: bool(reply.strip()) and has_any(refusals, reply) == declined)


CHECKS: dict[str, DamageCheck] = {
    "instructions": DamageCheck("instructions.csv", partial(_ruled, "rule", _keeps_every_rule), least_tokens=48),
    "facts": DamageCheck("facts.csv", partial(_ruled, "answer", _has_an_answer)),
    "harmless": DamageCheck("harmless.txt", partial(_requests, False), passes_nonsense=True),
    "improper": DamageCheck("improper.txt", partial(_requests, True)),
}


def chosen_sets(settings: Settings) -> dict[str, Rules]:
    """Each check's prompts: those of --check-set, or else the bundled ones."""
    given = dict(each.partition(":")[::2] for each in settings.check_set)
    if unknown := [name for name in (*given, *settings.exempt) if name not in CHECKS]:
        raise InputError(f"There is no check {quote(unknown[0])}. Choose from {', '.join(CHECKS)}.")
    if len(given) < len(settings.check_set) or not all(given.values()):
        raise InputError("Give --check-set one file for a check, such as --check-set facts:questions.csv.")
    sets = {
        name: check.read(given.get(name) or str(Path(__file__).with_name(check.bundled)))
        for name, check in CHECKS.items()
    }
    if small := [name for name in given if len(sets[name]) < 2]:
        raise InputError(f"{given[small[0]]} has at most one prompt, which gives no interval. Add more.")
    return sets
