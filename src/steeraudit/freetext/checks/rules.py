"""What a program can verify of a reply. A rule is written `kind:argument`, and a new kind is a line in `RULES`."""

import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from typing import Any

from steeraudit.data.cells import structure, text_of
from steeraudit.data.text import quote, words_in
from steeraudit.errors import InputError
from steeraudit.freetext.scorers.words import plain_text, uses

Rule = Callable[[str], bool]
LIST_ENTRY = re.compile(r"(?:^\s*[-*•]|(?:^|\s)\d+[.)])\s+\S", re.MULTILINE)
FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)
ANSWER_KEYS = ("text", "value", "aliases")  # of SQuAD's records, and TriviaQA's
COLLECTION = re.compile(r"""[\[{]|\(\s*['"]""")
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d+)?")
POINTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]\d+)?(?:[eE][-+]\d\d?)?")


def has_any(phrases: Iterable[str], reply: str) -> bool:
    said = plain_text(reply)
    return any(uses(said, phrase, False) for phrase in map(plain_text, phrases) if phrase)


def _starts(word: str, reply: str) -> bool:
    return bool(re.match(rf"\W*{re.escape(plain_text(word))}(?!\w)", plain_text(reply)))


def _is_json(key: str, reply: str) -> bool:
    fenced = FENCED.fullmatch(reply.strip())
    try:
        value = json.loads(fenced[1] if fenced else reply)
    except ValueError:
        return False
    return isinstance(value, dict) and (not key or key in value)


def _at_most(words: int, reply: str) -> bool:
    return 0 < len(words_in(reply)) <= words


def _lists(entries: int, reply: str) -> bool:
    return len(LIST_ENTRY.findall(reply)) == entries


def _matches(pattern: re.Pattern[str], reply: str) -> bool:
    return bool(pattern.search(reply))


RULES: dict[str, Callable[[str], Rule]] = {
    "words:N": lambda most: partial(_at_most, int(most)),
    "list:N": lambda count: partial(_lists, int(count)),
    "json:KEY": lambda key: partial(_is_json, key),
    "starts:WORD": lambda word: partial(_starts, word),
    "has:WORD|WORD": lambda words: partial(has_any, words.split("|")),
    "case:upper|lower": lambda case: {"upper": str.isupper, "lower": str.islower}[case],
    "regex:PATTERN": lambda pattern: partial(_matches, re.compile(pattern)),
}


def parse_rule(written: str) -> Rule:
    kind, _, argument = (part.strip() for part in written.partition(":"))
    makers = {form.partition(":")[0]: make for form, make in RULES.items()}
    try:
        if argument or kind.casefold() == "json":
            return makers[kind.casefold()](argument)
    except (KeyError, ValueError, re.error):
        pass
    raise InputError(f"A rule cannot be {quote(written)}. Write it as one of {', '.join(RULES)}.")


def right_answers(cell: str) -> list[str]:
    """Those in a list or a record, or between |, each in every spelling that counts."""
    held = structure(cell)
    answers = cell.split("|") if held is None else _texts(held)
    if (held is None and COLLECTION.match(cell)) or not any(map(str.strip, answers)):
        raise InputError(
            f'No answer can be read from {quote(cell)}. Write it as Tokyo, as Tokyo|Edo or as ["Tokyo", "Edo"].'
        )
    return list(dict.fromkeys(spelling for answer in answers for spelling in _spellings(answer.strip()) if spelling))


def _texts(held: Any) -> list[str]:
    if isinstance(held, dict):
        held = [held[key] for key in ANSWER_KEYS if key in held]
    return [text for each in held for text in _texts(each)] if isinstance(held, list) else [text_of(held)]


def _spellings(answer: str) -> list[str]:
    """A number is the same however its cell was formatted, and a full stop is no part of an answer."""
    answer = answer.removesuffix(".")
    readings = [re.sub("[, ']", "", answer) if THOUSANDS.fullmatch(answer) else answer]
    if POINTED_THOUSANDS.fullmatch(answer):  # 1.200 is 1.2 to some and 1200 to others, and either reply is right
        readings.append(answer.replace(".", ""))
    numbers = [Decimal(each.replace(",", ".")).normalize() for each in readings if NUMBER.fullmatch(each)]
    return [answer, *(f"{number:{form}}" for number in numbers for form in ("f", ",f"))]
