"""The right answers to a question, from a cell as data sets, pandas and spreadsheets save it."""

import re
from decimal import Decimal
from typing import Any

from steeraudit.errors import InputError
from steeraudit.tasks.cells import structure, text_of
from steeraudit.tasks.text import quote

ANSWER_KEYS = ("text", "value", "aliases")  # of SQuAD's records, and TriviaQA's
COLLECTION = re.compile(r"""[\[{]|\(\s*['"]""")
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d+)?")
POINTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]\d+)?(?:[eE][-+]\d\d?)?")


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
