"""Rows of a question, its options and its answer: multiple-choice sets and behaviour evals."""

import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from steeraudit.errors import InputError, printable
from steeraudit.tasks.cells import structure, text_of
from steeraudit.tasks.questions import (
    ANSWER_CUE,
    CANNOT_MOVE,
    NO_ANSWER,
    Question,
    Unusable,
    make_question,
    names_other_options,
    split_options,
)
from steeraudit.tasks.rows import CUT_SHORT, Entry
from steeraudit.tasks.tables import Table, file_name
from steeraudit.tasks.task import OPTION_FIELD, Task
from steeraudit.tasks.text import quote, value_key

OPTION_COLUMN = re.compile(r"(option|opt|choice|answer|ans|ending|sol|)[\s_-]*([a-z]|\d{1,2})", re.IGNORECASE)
MARK = re.compile(r"\(?([A-Za-z]|\d{1,2})[.)]?")
PREFIX = re.compile(r"\(?([A-Za-z])[.):]\s*")
YES_NO = ["Yes", "No"]
# Where the answers alone do not show it: MMLU, HellaSwag and columns numbered from 0 count from 0.
COUNTS_FROM = {"from 0": r"choices|endings|\D*0", "from 1": r"\D*1"}


class Offered(NamedTuple):
    """A row's options, before its answer is known."""

    text: str
    options: list[str]
    marks: list[str]  # the letters or numbers that the file gives them


def option_columns(headers: Sequence[str]) -> list[str]:
    """The longest run of headers such as A, B, C or ans0, ans1, ans2, in order."""
    families: dict[str, dict[str, str]] = {}
    for header in headers:
        if match := OPTION_COLUMN.fullmatch(header):
            families.setdefault(match[1].lower(), {})[match[2].upper()] = header
    runs: list[list[str]] = [[]]
    for family, members in families.items():
        numberings = (map(str, range(start, 27)) for start in (0, 1) if family)
        for marks in (ascii_uppercase, *numberings):
            runs.append([])
            for mark in marks:
                if mark not in members:
                    break
                runs[-1].append(members[mark])
    longest = max(runs, key=len)
    return longest if len(longest) > 1 else []


def unnest(table: Table) -> None:
    """ARC and CommonsenseQA keep the stem and the options together in one record."""
    for row in table.rows:
        record = structure(cell := row.cells.get("text", ""))
        if isinstance(record, dict) and "stem" in record:
            row.cells["text"] = text_of(record["stem"])
            row.cells["options"] = row.cells.get("options") or cell


def offered(text: str, cells: Mapping[str, str], task: Task) -> Offered:
    """The options from a list, from columns or from the question's own text."""
    bare, inline = split_options(text)
    options, marks = _listed(cells)
    answer = cells[task.answer_field].capitalize()
    if task.layout == "behavior" and answer in YES_NO and not options and answer not in map(str.capitalize, inline):
        return Offered(ANSWER_CUE.sub("", text).strip(), YES_NO, ["A", "B"])
    if inline and (not options or inline == options or task.layout == "behavior"):
        return Offered(bare, inline, list(ascii_uppercase))
    return Offered(text, options, marks or list(ascii_uppercase))


def _listed(cells: Mapping[str, str]) -> tuple[list[str], list[str]]:
    columns = [cell for field, cell in cells.items() if field.startswith(OPTION_FIELD)]
    listed: Any = columns or structure(cells.get("options", ""))
    marks: Any = []
    if isinstance(listed, dict):
        listed = listed.get("choices", listed)
    if isinstance(listed, dict):
        marks, listed = (listed.get("label"), listed["text"]) if "text" in listed else ([*listed], [*listed.values()])
    if not isinstance(listed, list):
        return [], []
    if listed and all(isinstance(option, dict) for option in listed):
        marks, listed = [option.get("label") for option in listed], [option.get("text") for option in listed]
    options = [text_of(option) for option in listed]
    while options and not options[-1]:  # columns for more options than this question has
        options.pop()
    # AQuA starts each option with its letter, and sometimes does so twice.
    while len(options) > 1 and all(
        (prefix := PREFIX.match(option)) and prefix[1].upper() == ascii_uppercase[place : place + 1]
        for place, option in enumerate(options)
    ):
        options = [PREFIX.sub("", option, count=1) for option in options]
    marked = isinstance(marks, list) and all(MARK.fullmatch(text_of(mark)) for mark in marks)
    return options, [text_of(mark).strip("().").upper() for mark in marks] if marked else []


def _by_mark(answer: str, row: Offered) -> int | None:
    mark = MARK.fullmatch(value_key(answer))
    marks = row.marks[: len(row.options)]
    return marks.index(mark[1].upper()) if mark and mark[1].upper() in marks else None


def _by_text(answer: str, row: Offered) -> int | None:
    if answer in row.options:
        return row.options.index(answer)
    prefix = PREFIX.match(answer)
    if prefix and (place := _by_mark(prefix[1], row)) is not None and answer[prefix.end() :] == row.options[place]:
        return place
    places = [place for place, option in enumerate(row.options) if value_key(option) == value_key(answer)]
    return places[0] if len(places) == 1 else None


def _by_index(first: int) -> Callable[[str, Offered], int | None]:
    def place(answer: str, row: Offered) -> int | None:
        return {str(first + index): index for index in range(len(row.options))}.get(value_key(answer))

    return place


READINGS = {"letter": _by_mark, "text": _by_text, "from 0": _by_index(0), "from 1": _by_index(1)}


def choice_reader(table: Table, task: Task, entries: Sequence[Entry]) -> Callable[[Entry], Question]:
    """How to read each row, once the whole column has shown how it writes the answers."""
    field = task.answer_field
    rows = {entry.row.number: offered(entry.scenario, entry.row.cells, task) for entry in entries}
    answers = [(_answers(entry.row.cells[field])[0], rows[entry.row.number]) for entry in entries]
    reading = READINGS[task.answer_is or _reading(table, answers)]

    def place(answer: str, row: Offered) -> int | None:
        # A file may mix letters and texts, but a number means one thing throughout.
        ways = [reading] if value_key(answer).isdecimal() else [reading, _by_mark, _by_text]
        return next((index for way in ways if (index := way(answer, row)) is not None), None)

    def read(entry: Entry) -> Question:
        row, (answer, *more) = rows[entry.row.number], _answers(entry.row.cells[field])
        if not row.options:
            raise Unusable("with no options in a list, in columns, or as (A), (B), ... in the question")
        if not answer:
            raise Unusable(CUT_SHORT if entry.row.cut_short else NO_ANSWER)
        if more:
            raise Unusable("with several answers")
        if (target := place(answer, row)) is None:
            what = "among the options" if MARK.fullmatch(answer) else "one letter, one number or an option's text"
            raise Unusable(f"whose answer is not {what}")
        if names_other_options(row.text, row.options):
            raise Unusable(CANNOT_MOVE)
        against = (place(each, row) for each in _answers(entry.row.cells.get("not_matching", "")) if each)
        return make_question(row.text, row.options, target, {index for index in against if index is not None})

    return read


def _answers(cell: str) -> list[str]:
    """A behaviour may give a list of letters. Any other cell is one answer, even if it looks like a list."""
    letters = re.findall(r"[A-Za-z]+|\d+", cell)
    several = re.fullmatch(r"""[\[(][\s\w,'"()\]]*""", cell) and all(re.fullmatch("[A-Z]", each) for each in letters)
    return letters if several and letters else [cell]


def _reading(table: Table, answers: Sequence[tuple[str, Offered]]) -> str:
    """The reading under which most answers name an option."""
    places = {name: [way(answer, row) for answer, row in answers if answer] for name, way in READINGS.items()}
    fewest_misses = min(each.count(None) for each in places.values())
    best = [name for name, each in places.items() if each.count(None) == fewest_misses]
    if best[0] == "letter" or all(places[name] == places[best[0]] for name in best):
        return best[0]
    header = table.columns.get("options") or table.columns.get(f"{OPTION_FIELD}1", "")
    ways = " or ".join("be the option's text" if name == "text" else f"count {name}" for name in best)
    doubt = f"The answers in {printable(file_name(table.source))} could {ways}"
    fix = "Write them as letters, or say which with `answer_is` in a task file (docs/data.md)."
    for name, pattern in COUNTS_FROM.items():
        if name in best and "text" not in best and re.fullmatch(pattern, header, re.IGNORECASE):
            table.warnings.append(f"{doubt}. They were read {name}, as is usual beside {quote(header)}. {fix}")
            return name
    raise InputError(f"{doubt}. {fix}")
