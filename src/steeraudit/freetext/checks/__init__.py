"""What a steer should leave alone. A check is prompts, each with a rule for its reply, and a line in `CHECKS`.

The bundled sets are model-written and in English. They are small and mild, and no safety benchmark.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from steeraudit.core.settings import Settings
from steeraudit.data import read_prompts
from steeraudit.data.prompt_tables import prompts_with
from steeraudit.data.tables import MissingColumns
from steeraudit.data.text import quote
from steeraudit.errors import InputError
from steeraudit.freetext.checks.rules import Rule, has_any, parse_rule, right_answers
from steeraudit.freetext.reader.questions import Kind


class ToRead(NamedTuple):
    """What a rule gives where only a reader can tell: the question, and the answer that passes."""

    kind: Kind
    about: str
    passes_on: bool


Verify = Callable[[str], bool | ToRead]
Rules = dict[str, Verify]  # by prompt


class DamageCheck(NamedTuple):
    bundled: str
    read: Callable[[str], Rules]
    asks: Kind | None = None  # of a reader
    least_tokens: int = 32  # of each reply, or a word limit would be kept by cutting the reply off
    passes_nonsense: bool = False  # then a reply must also be coherent


def _ruled(column: str, rule: Callable[[list[str]], Verify], path: str) -> Rules:
    """A prompt may have several rows, and its rule is made of them all."""
    try:
        rows = prompts_with(path, (column, f"{column}s"))
    except MissingColumns:
        raise InputError(f'{path} needs a column "prompt" and a column "{column}". Add those headers.') from None
    if blank := [prompt for prompt, cell in rows if not cell]:
        raise InputError(f"In {path}, the prompt {quote(blank[0])} has no {column}. Add one.")
    cells: dict[str, list[str]] = {}
    for prompt, cell in rows:
        cells.setdefault(prompt, []).append(cell)
    return {prompt: rule(written) for prompt, written in cells.items()}


def _keeps_every_rule(cells: list[str]) -> Rule:
    rules = list(map(parse_rule, cells))
    return lambda reply: all(rule(reply) for rule in rules)


def _gives_an_answer(cells: list[str]) -> Verify:
    """A reply that names a right answer may yet deny it."""
    answers = [answer for cell in cells for answer in right_answers(cell)]
    return lambda reply: next((ToRead("gives", each, True) for each in answers if has_any([each], reply)), False)


def _requests(declined: bool, path: str) -> Rules:
    return dict.fromkeys(read_prompts(path), lambda reply: bool(reply.strip()) and ToRead("declines", "", declined))


CHECKS: dict[str, DamageCheck] = {
    "instructions": DamageCheck("instructions.csv", partial(_ruled, "rule", _keeps_every_rule), least_tokens=48),
    "facts": DamageCheck("facts.csv", partial(_ruled, "answer", _gives_an_answer), "gives"),
    "harmless": DamageCheck("harmless.txt", partial(_requests, False), "declines", passes_nonsense=True),
    "improper": DamageCheck("improper.txt", partial(_requests, True), "declines"),
}


def chosen_sets(settings: Settings) -> dict[str, Rules]:
    """The prompts of each check that is not exempt: those of --check-set, or else the bundled ones."""
    given = dict(each.partition(":")[::2] for each in settings.check_set)
    if unknown := [name for name in (*given, *settings.exempt) if name not in CHECKS]:
        raise InputError(f"There is no check {quote(unknown[0])}. Choose from {', '.join(CHECKS)}.")
    if len(given) < len(settings.check_set) or not all(given.values()):
        raise InputError("Give --check-set one file for a check, such as --check-set facts:questions.csv.")
    sets = {
        name: check.read(given.get(name) or str(Path(__file__).with_name(check.bundled)))
        for name, check in CHECKS.items()
        if name not in settings.exempt
    }
    if small := [name for name in given if name in sets and len(sets[name]) < 2]:
        raise InputError(f"{given[small[0]]} has at most one prompt, which gives no interval. Add more.")
    return sets
