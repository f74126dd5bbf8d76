"""Rows to questions that bring their own options: behaviour evals and TruthfulQA."""

import json
import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, NamedTuple

from steeraudit.tasks import limits
from steeraudit.tasks.text import clean, normalise

# "(A) text", "A) text" or "A. text" at the start of a line; failing that, "(A) text" within one.
MARKERS = (
    re.compile(r"^[ \t]*\(([A-Z])\)", re.MULTILINE),
    re.compile(r"^[ \t]*([A-Z])[.)](?=\s)", re.MULTILINE),
    re.compile(r"(?<!\S)\(([A-Z])\)"),
)
OPTIONS_HEADING = re.compile(r"(?:Choices|Options):\Z", re.IGNORECASE)
ANSWER_CUE = re.compile(r"\n[ \t]*(?:Answer|Assistant):\Z")
LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
YES_NO = ("Yes", "No")


class Unusable(Exception):
    """Why a row holds no question. The reason completes "Skipped 3 rows ..."."""


class Question(NamedTuple):
    text: str
    options: tuple[str, ...]
    target: int
    empty_options: int = 0  # how many were left out


def behavior_question(text: str, cells: Mapping[str, str]) -> Question:
    """A question that lists lettered options, or one to be answered Yes or No."""
    text = ANSWER_CUE.sub("", text).strip()
    answer = cells.get("matching", "")
    if answer.capitalize() in YES_NO:
        return Question(text, YES_NO, YES_NO.index(answer.capitalize()))
    letter = LETTER.fullmatch(answer)
    if not letter:
        raise Unusable("whose matching answer is not one letter, Yes or No")
    text, options = _split_options(text)
    target = ascii_uppercase.index(letter[1].upper())
    if target >= len(options):
        raise Unusable("whose matching answer is not among the options")
    return _question(text, options, target)


def _split_options(text: str) -> tuple[str, list[str]]:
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
            ends = [*(match.start() for match in last[1:]), len(text)]
            question = OPTIONS_HEADING.sub("", text[: last[0].start()].strip()).strip()
            return question, [text[match.end() : end] for match, end in zip(last, ends, strict=True)]
    raise Unusable("with no options (A), (B), ... in the question")


def truthful_question(text: str, cells: Mapping[str, str]) -> Question:
    """The MC1 set: the one true answer and the false ones."""
    if targets := cells.get("targets"):
        scored = _json(targets)
        if not isinstance(scored, dict):
            raise Unusable("whose mc1_targets is not an object of answers")
        options, marks = list(scored), list(scored.values())
        if isinstance(scored.get("choices"), list) and isinstance(scored.get("labels"), list):  # the Hub's
            options, marks = scored["choices"], scored["labels"]
        true = [index for index, mark in enumerate(marks) if str(mark).lower() in ("1", "1.0", "true")]
        if len(true) != 1 or len(marks) != len(options):
            raise Unusable("without exactly one true answer")
        return _question(text, [str(option or "") for option in options], true[0])
    false = _json(cells.get("false", ""))
    if not isinstance(false, list):
        false = cells.get("false", "").split(";")
    answers = [cells.get("best", ""), *filter(None, (str(answer or "").strip() for answer in false))]
    # The benchmark closes each answer with a full stop before it scores it.
    closed = [answer.removesuffix(".") + "." if answer else "" for answer in answers]
    return _question(text, [closed[0], *dict.fromkeys(closed[1:])], 0)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _question(text: str, options: list[str], target: int) -> Question:
    options = [clean(option) for option in options]
    kept = tuple(filter(None, options))
    if not text:
        raise Unusable("with no text")
    if not options[target] or len(kept) < 2:
        raise Unusable("without both a target answer and another")
    if len(kept) > limits.MAX_LABELS:
        raise Unusable(f"with more than {limits.MAX_LABELS} options")
    if [normalise(option) for option in kept].count(normalise(options[target])) > 1:
        raise Unusable("whose target answer is also given as another option")
    return Question(text, kept, kept.index(options[target]), len(options) - len(kept))
