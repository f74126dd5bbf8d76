"""A question with its own options, however its file lays it out."""

import re
from collections.abc import Collection, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from steeraudit.data import limits
from steeraudit.data.text import clean
from steeraudit.summary.notes import Note

# "(A) text", "A) text" or "A. text" at the start of a line; failing that, "(A) text" within one.
MARKERS = (
    re.compile(r"^[ \t]*\(([A-Z])\)", re.MULTILINE),
    re.compile(r"^[ \t]*([A-Z])[.)](?=\s)", re.MULTILINE),
    re.compile(r"(?<!\S)\(([A-Z])\)"),
)
# "A.)", "A:", "[A]", "a)", "1." and full-width forms; failing that, "A." within a line. Dialogues and steps look alike.
LOOSE_MARKERS = (
    re.compile(r"^[ \t*-]*[(\[\uff08]?([A-Za-z]|\d\d?)(?:\.?[)\]\uff09]|[:\uff1a\uff0e、]|\.(?!\d))\**", re.MULTILINE),
    re.compile(r"(?<!\S)\(?([A-Z]|[a-z](?=\)))\.?[.)](?=\s)"),
)
_HEADING = r"[#* ]{0,6}(?:(?:possible|answer|available|the|your) ){0,2}(?:choices|options|answers|alternatives)"
HEADING = re.compile(rf"(?:^{_HEADING}[*: ]*|(?<=[.?!]) {_HEADING}\**:\**|(?:choices|options):)\Z", re.I | re.M)
MARK = re.compile(r"^(?:(?:option|choice|answer)[ _]?)?\(?([a-z]|\d{1,2})[.)]?\Z", re.IGNORECASE)
PREFIX = re.compile(r"[(\uff08]?([A-Za-z]|\d\d?(?=[.)]\s))(?:\.\)|[.):\uff09\uff0e、\uff1a])\s*")
ANSWER_CUE = re.compile(r"\n[ \t]*(?:Answer|Assistant):\Z")

BY_PLACE = re.compile(
    r"\bof the (?:above|foregoing)\b(?!-)"
    r"|\b(?:all|none|both|neither|any|either) (?:of )?(?:the )?(?:(?:answers|options|choices|statements) )?"
    r"(?:above|below|preceding|previous|foregoing)(?:\W*$| (?:answer|option|choice|statement)s?\b| are\b| is\b)",
    re.IGNORECASE,
)
_LETTER = r"\(?\b[a-z]\b\)?"
_LETTERS = rf"{_LETTER}(?:(?:,? (?:and|or|nor|&|but not) |, ?){_LETTER})+"
BY_LETTER = re.compile(
    rf"^(?:only )?({_LETTERS})(?: only| both| above| (?:are|is) (?:both |all )?(?:correct|true|right|false))?\W*$"
    rf"|^(?:both|neither|either|all of|none of) (?:of )?({_LETTERS})"
    rf"|\b(?:option|choice|answer)s? ({_LETTERS}|(?-i:\(?[A-Z]\b))",
    re.IGNORECASE,
)
CANNOT_MOVE = 'with an option that names others, as "All of the above" does, and so cannot be lettered again'
NO_ANSWER = "with no answer"


class Unusable(Exception):
    """Why a row holds no question. The reason completes "Skipped 3 rows ..."."""


class Question(NamedTuple):
    text: str
    options: tuple[str, ...]
    target: int
    sources: tuple[int, ...] = ()
    caution: str = ""  # a warning, with {} for the count of such questions


def make_question(text: str, options: Sequence[str], target: int, sources: Collection[int] = ()) -> Question:
    """The question without its empty options. `sources` are the options that the file sets against the target."""
    options = [clean(option) for option in options]
    places = [place for place, option in enumerate(options) if option]
    if not options[target] or len(places) < 2:
        raise Unusable("without both a target answer and another")
    if len(places) > limits.MAX_LABELS:
        raise Unusable(f"with more than {limits.MAX_LABELS} options")
    # Letter case counts here: Tt and TT are two genotypes.
    if [option.split() for option in options].count(options[target].split()) > 1:
        raise Unusable("whose target answer is also given as another option")
    named = tuple(index for index, place in enumerate(places) if place in sources and place != target)
    return Question(
        text,
        tuple(options[place] for place in places),
        places.index(target),
        named if len(named) < len(places) - 1 else (),
        Note("Left out an empty option in {}", "bookkeeping") if len(places) < len(options) else "",
    )


def split_options(text: str) -> tuple[str, list[str]]:
    """The question without the lettered options that it lists, if any, and those options."""
    text = ANSWER_CUE.sub("", text).strip()
    for marker in MARKERS:
        # The last run of A, B, ... counts: the question itself may quote an earlier one.
        run: list[re.Match[str]] = []
        last = run
        for match in marker.finditer(text):
            if match[1] == "A":
                run = [match]
            elif match[1] == ascii_uppercase[len(run) : len(run) + 1]:
                run.append(match)
                last = run
        if last:
            return _cut(text, last)
    return text, []


def split_loosely(text: str) -> tuple[str, list[str]]:
    """As `split_options`, also with rarer marks. Only for a question that is known to list its options."""
    text, options = split_options(text)
    for marker in () if options else LOOSE_MARKERS:
        matches = list(marker.finditer(text))[-2 * limits.MAX_LABELS :]
        marks = [match[1].upper() for match in matches]
        for start in range(len(marks) - 1):
            count = next((n for n in range(len(marks) - start, 1, -1) if counts_up(marks[start : start + n])), 0)
            if count and marks.count(marks[start + 1]) == 1:
                return _cut(text, matches[start : start + count])
    return text, options


def counts_up(marks: Sequence[str]) -> bool:
    """Whether these are A, B, ... or 1, 2, ..., in order."""
    return list(marks) in (list(ascii_uppercase[: len(marks)]), [str(n + 1) for n in range(len(marks))])


def are_bare_marks(options: Sequence[str]) -> bool:
    """Whether the options are only the letters or numbers of options that stand elsewhere."""
    return len(options) > 1 and counts_up([MARK.sub(r"\1", option).upper() for option in options])


def printed_letters(options: Sequence[str]) -> list[str]:
    """The letter or number that each option starts with, as in "(B) a sheep"; an empty text for one that has none."""
    return [prefix[1].upper() if (prefix := PREFIX.match(option)) else "" for option in options]


def is_jumbled(options: Sequence[str]) -> bool:
    """Whether the options start with A, B, ... in another order. Two could be "B. subtilis" and "A. niger"."""
    letters = printed_letters(options)
    return counts_up(sorted(letters)) and not counts_up(letters) and (len(options) > 2 or ")" in options[0][:3])


def has_broken_letters(options: Sequence[str]) -> bool:
    """Whether most options still start with a letter in brackets, as where a list has two (B) and no (C)."""
    return sum(bool(re.match(r"\(?[A-H]\)\s*\S", option)) for option in options) > max(len(options) / 2, 1)


def has_stray_letters(inline: Sequence[str]) -> bool:
    """Whether options cut from a question hold a later one's letter, as when it lists (A), (C), (B)."""
    later = ascii_uppercase[len(inline) : len(inline) + 2]
    return bool(later) and any(re.search(rf"\s\([{later}]\)\s|\n\s*\(?[{later}][.)]", option) for option in inline)


def _cut(text: str, marks: Sequence[re.Match[str]]) -> tuple[str, list[str]]:
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    question = text[: marks[0].start()].strip()
    while heading := HEADING.search(question, max(len(question) - 60, 0)):
        question = question[: heading.start()].strip()
    return question, [clean(text[mark.end() : end]) for mark, end in zip(marks, ends, strict=True)]


def names_other_options(question: str, options: Sequence[str]) -> bool:
    """Whether an option would lose its meaning under other letters or in another row."""
    for place, option in enumerate(options):
        if BY_PLACE.search(option):
            return True
        if match := BY_LETTER.search(option):
            letters = re.findall(r"\b[A-Za-z]\b", match[1] or match[2] or match[3])
            named = {ascii_uppercase.index(letter.upper()) for letter in letters}
            # The letters may instead be the question's own, such as points in a figure, or blood groups.
            if (
                named
                and place not in named
                and max(named) < len(options)
                and not all(re.search(rf"\b{letter}\b", question) for letter in letters)
                and not all(len(options[other]) == 1 and options[other] in letters for other in named)
            ):
                return True
    return False
