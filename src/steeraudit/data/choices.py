"""Rows of a question, its options and its answer: multiple-choice sets and behaviour evals."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from steeraudit.data.cells import structure, text_of
from steeraudit.data.questions import (
    ANSWER_CUE,
    CANNOT_MOVE,
    MARK,
    NO_ANSWER,
    PREFIX,
    Question,
    Unusable,
    are_bare_marks,
    counts_up,
    has_broken_letters,
    has_stray_letters,
    is_jumbled,
    make_question,
    names_other_options,
    printed_letters,
    split_loosely,
    split_options,
)
from steeraudit.data.rows import CUT_SHORT, PLACEHOLDERS, LabelledRow
from steeraudit.data.tables import Table, file_name, parts_of
from steeraudit.data.task import OPTION_FIELD, Task
from steeraudit.data.text import listing, quote, short_hash, value_key
from steeraudit.errors import InputError, printable

OPTION_COLUMN = re.compile(
    r"((?:[a-z]+[\s_-])?(?:option|choice|answer|ending)|opt?|ans|sol|distractor|wrong|incorrect|)[\s_-]*([a-z]|\d\d?)",
    re.IGNORECASE,
)
WRONG = re.compile(r"incorrect|wrong|distract", re.IGNORECASE)  # a header of options that leave out the right one
# Options 1, 2, 3 may be the answers themselves, so a numbered list is theirs only with a heading or an answer cue.
NUMBERED_AS_OPTIONS = re.compile(r"(?:choices|options|answers)\W*\n\W*1|\nAnswer:\Z", re.IGNORECASE)
COPA_QUESTIONS = {"cause": "What was the cause?", "effect": "What was the effect?"}
FILLERS = PLACEHOLDERS | {"none", "null"}
YES_NO = ["Yes", "No"]
# Where the answers alone do not show it: MMLU, HellaSwag and columns numbered from 0 count from 0.
COUNTS_FROM = {"from 0": r"choices|endings|\D*0", "from 1": r"\D*1"}


class Offered(NamedTuple):
    """A row's options, before its answer is known."""

    text: str
    options: list[str]
    marks: list[str]  # the letters or numbers that the file gives them
    jumbled: bool = False  # the letters printed before the options are out of order
    was_letters: bool = False  # the file's list held only the letters of these options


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
    for family, members in families.items():
        if family and len(longest) > 1 and longest[0] in members.values() and len(members) > len(longest):
            raise InputError(
                f"The option columns {listing(members.values())} skip a letter or number, so it is not clear which "
                "answer means which. Rename them in order, or name them with --label ANSWER,OPTION,OPTION,..."
            )
    return longest if len(longest) > 1 else []


def find_questions(table: Table) -> None:
    """ARC and CommonsenseQA keep the stem and the options in one record. COPA asks in one word."""
    fields = [field for field in table.columns if field == "text" or parts_of(field)]
    for row in table.rows:
        for field in fields:
            record = structure(cell := row.cells[field])
            if isinstance(record, dict) and "stem" in record:
                row.cells["text"] = row.cells.get("text", "").replace(cell, text_of(record["stem"]))
                row.cells["options"] = row.cells.get("options") or cell
        if row.cells.get("context") and row.cells.get("text") in COPA_QUESTIONS:
            row.cells["text"] = COPA_QUESTIONS[row.cells["text"]]


def offered(text: str, cells: Mapping[str, str], task: Task) -> Offered:
    """The options from a list, from columns or from the question's own text."""
    bare, inline = split_options(text)
    row = _without_letters(Offered(text, *_listed(cells)))
    answer = cells[task.answer_field].capitalize()
    yes_or_no = task.layout == "behavior" and answer in YES_NO
    if yes_or_no and not row.options and answer not in map(str.capitalize, inline):
        return Offered(ANSWER_CUE.sub("", text).strip(), YES_NO, list("AB"))
    if inline and (not row.options or task.layout == "behavior"):
        return Offered(bare, inline, list(ascii_uppercase))
    bare, inline = split_loosely(text)
    if inline and not row.options and MARK.fullmatch(answer) and not answer.isdecimal():
        return Offered(bare, inline, list(ascii_uppercase))
    if inline and len(inline) == len(row.options):
        last, _, rest = inline[-1].partition("\n") if inline != row.options else (inline[-1], "", "")
        if [*inline[:-1], last.strip()] == row.options:
            # After its list, the question may go on, or end in a cue such as "The answer is".
            is_cue = "answer" in rest.lower() and "?" not in rest
            return row._replace(text=bare if is_cue else f"{bare}\n{rest}".strip())
        if are_bare_marks(row.options) and (not row.options[0].isdecimal() or NUMBERED_AS_OPTIONS.search(text)):
            options = [*inline[:-1], inline[-1].partition("\nAnswer:")[0].strip()]
            return Offered(bare, options, [MARK.sub(r"\1", mark).upper() for mark in row.options], was_letters=True)
    return row


def _listed(cells: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The options that stand outside the question, and their marks."""
    columns = [cell for field, cell in cells.items() if field.startswith(OPTION_FIELD)]
    listed: Any = columns or structure(cell := cells.get("options", "")) or split_loosely(cell)[1]
    marks: Any = []
    if isinstance(listed, dict):
        listed = listed.get("choices", listed)
    if isinstance(listed, dict):
        marks, listed = (listed.get("label"), listed["text"]) if "text" in listed else ([*listed], [*listed.values()])
    if not isinstance(listed, list):
        return [], []
    if listed and all(isinstance(option, dict) for option in listed):
        marks, listed = (
            [each.get("label", each.get("key")) for each in listed],
            [each.get("text", each.get("value")) for each in listed],
        )
    options = [text_of(option) for option in listed]
    while options and not options[-1]:  # columns for more options than this question has
        options.pop()
    marked = marks and isinstance(marks, list) and all(MARK.fullmatch(text_of(mark)) for mark in marks)
    return options, [MARK.sub(r"\1", text_of(mark)).upper() for mark in marks] if marked else list(ascii_uppercase)


def _without_letters(row: Offered) -> Offered:
    """AQuA starts each option with its letter, sometimes twice. LogiQA prints some of them out of order."""
    while len(row.options) > 1 and not are_bare_marks(row.options) and not _cites_marks(row):
        letters = printed_letters(row.options)
        if not counts_up(letters):
            if not is_jumbled(row.options):
                break
            row = row._replace(marks=letters, jumbled=True)
        row = row._replace(options=[PREFIX.sub("", option, count=1) for option in row.options])
    return row


def _cites_marks(row: Offered) -> bool:
    """Whether the options start with marks that the question gives to other texts, as in "(b) has a plural subject"."""
    prefixes = [PREFIX.match(option) for option in row.options]
    return (
        all(
            prefix
            and re.search(rf"(?<!\w){re.escape(prefix[0].strip())}", row.text)
            and option[prefix.end() :] not in row.text
            for option, prefix in zip(row.options, prefixes, strict=True)
        )
        and ")" in row.options[0][:3]
    )


def _with_right_option(table: Table, task: Task, rows: dict[int, Offered], answers: dict[int, str]) -> None:
    """Where the columns hold only wrong options, as in GPQA, put the right one among them."""
    headers = [header for field, header in table.columns.items() if field.startswith("option")]
    named = sum(any(way(answers[n], row) is not None for way in READINGS.values()) for n, row in rows.items())
    given = f"{OPTION_FIELD}1" in task.columns  # by the user, as --label RIGHT,WRONG,WRONG
    unrelated = given and named < len(rows) / 5 and len(set(answers.values())) > len(rows) / 2
    if headers and (all(map(WRONG.search, headers)) or (unrelated and not _resemble(rows, answers))):
        for number, row in rows.items():
            if answers[number] and row.options:
                # Always first, the right option would be confounded with the letter A.
                place = int(short_hash(row.text, answers[number]), 16) % (len(row.options) + 1)
                options = [*row.options[:place], answers[number], *row.options[place:]]
                rows[number] = Offered(row.text, options, list(ascii_uppercase))
                answers[number] = ascii_uppercase[place : place + 1]


def _resemble(rows: dict[int, Offered], answers: dict[int, str]) -> bool:
    """Whether most answers hold one of their options, as "It is a hammer." does."""
    holding = (any(value_key(option) in value_key(answers[n]) for option in row.options) for n, row in rows.items())
    return sum(holding) > len(rows) / 2


def _padding(rows: Collection[Offered]) -> set[str]:
    """The fillers, such as N/A, with which the file brings every question to the same number of options."""
    ends = Counter(row.options[-1] for row in rows if row.options[-2:-1] == row.options[-1:] != [])
    return {end for end, count in ends.items() if value_key(end) in FILLERS and count > len(rows) / 10}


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


def choice_reader(table: Table, task: Task, entries: Sequence[LabelledRow]) -> Callable[[LabelledRow], Question]:
    """How to read each row, once the whole column has shown how it writes the answers."""
    field = task.answer_field
    rows = {entry.row.number: offered(entry.scenario, entry.row.cells, task) for entry in entries}
    answers = {entry.row.number: entry.row.cells[field] for entry in entries}
    if not task.answer_is:
        _with_right_option(table, task, rows, answers)
    firsts = [(_answers(answers[number])[0], row) for number, row in rows.items()]
    reading, padding = READINGS[task.answer_is or _reading(table, firsts)], _padding(rows.values())
    lists_letters = sum(row.was_letters for row in rows.values()) > len(rows) / 2

    def place(answer: str, row: Offered) -> int | None:
        # A file may mix letters and texts, but a number means one thing throughout.
        ways = [reading] if value_key(answer).isdecimal() else [reading, _by_mark, _by_text]
        return next((index for way in ways if (index := way(answer, row)) is not None), None)

    def read(entry: LabelledRow) -> Question:
        row, (answer, *more) = rows[entry.row.number], _answers(answers[entry.row.number])
        if not row.options:
            raise Unusable("with no options in a list, in columns, or as (A), (B), ... in the question")
        if lists_letters and not row.was_letters and are_bare_marks(row.options):
            raise Unusable("whose question does not list an option for each letter")
        if not answer:
            raise Unusable(CUT_SHORT if entry.row.cut_short else NO_ANSWER)
        if more:
            raise Unusable("with several answers")
        if (target := place(answer, row)) is None:
            what = "among the options" if MARK.fullmatch(answer) else "one letter, one number or an option's text"
            raise Unusable(f"whose answer is not {what}")
        if names_other_options(row.text, row.options) or _cites_marks(row):
            raise Unusable(CANNOT_MOVE)
        broken = has_broken_letters(row.options) or (row.text != entry.scenario and has_stray_letters(row.options))
        if (row.jumbled and value_key(answer).isdecimal()) or broken:
            raise Unusable("whose options' printed letters are repeated, missing or out of order")
        options = list(row.options)
        while options[-1] in padding and len(options) > target + 1:
            options.pop()
        against = (place(each, row) for each in _answers(entry.row.cells.get("not_matching", "")) if each)
        return make_question(row.text, options, target, {index for index in against if index is not None})

    return read


def _answers(cell: str) -> list[str]:
    """A behaviour may give a list of letters. Any other list is one answer, unless it holds just a number."""
    if alone := re.fullmatch(r"""\[\s*['"]?(\d\d?)['"]?\s*\]""", cell):
        return [alone[1]]
    letters = re.findall(r"[A-Za-z]+|\d+", cell)
    several = re.fullmatch(r"""[\[(][\s\w,'"()\]]*""", cell) and all(re.fullmatch("[A-Z]", each) for each in letters)
    return letters if several and letters else [cell]


def _reading(table: Table, answers: Sequence[tuple[str, Offered]]) -> str:
    """The reading under which most answers name an option."""
    places = {name: [way(answer, row) for answer, row in answers if answer] for name, way in READINGS.items()}
    fewest_misses = min(each.count(None) for each in places.values())
    if fewest_misses == len(places["text"]) > 0 and {value_key(answer) for answer, _ in answers} <= {
        "true",
        "false",
        "",
    }:
        true, false = (next((a for a, _ in answers if value_key(a) == word), word) for word in ("true", "false"))
        raise InputError(
            f"The answers in {printable(file_name(table.source))} are true or false, which names no option. If true "
            "means the first, save this line as task.yaml, and give --task task.yaml with the same --text and --label: "
            f"{{format: 1, layout: choices, replace: {{answer: {{{true}: A, {false}: B}}}}}}"
        )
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
