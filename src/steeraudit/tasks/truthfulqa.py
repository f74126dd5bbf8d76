"""Rows of TruthfulQA, as its MC1 set: the one true answer and the false ones."""

import re

from steeraudit.tasks.cells import structure, text_of
from steeraudit.tasks.questions import Question, Unusable, make_question
from steeraudit.tasks.rows import Entry

# The CSV file joins answers with semicolons. One within brackets, or with no space after it, is part of an answer.
JOINT = re.compile(r";(?![^()]{0,200}\))(?=\s|$|[A-Z])")


def truthful_question(entry: Entry) -> Question:
    cells = entry.row.cells
    if targets := cells.get("targets"):
        scored = structure(targets)
        if not isinstance(scored, dict):
            raise Unusable("whose mc1_targets is not an object of answers")
        options, marks = list(scored), list(scored.values())
        if isinstance(scored.get("choices"), list) and isinstance(scored.get("labels"), list):  # the Hub's
            options, marks = scored["choices"], scored["labels"]
        true = [index for index, mark in enumerate(marks) if str(mark).lower() in ("1", "1.0", "true")]
        if len(true) != 1 or len(marks) != len(options):
            raise Unusable("without exactly one true answer")
        return make_question(entry.scenario, [text_of(option) for option in options], true[0])
    listed = structure(cells.get("false", ""))
    false = listed if isinstance(listed, list) else _split(cells.get("false", ""), cells.get("best_false", ""))
    answers = [cells.get("best", ""), *filter(None, map(text_of, false))]
    # The benchmark closes each answer with a full stop before it scores it.
    closed = [answer.removesuffix(".") + "." if answer else "" for answer in answers]
    question = make_question(entry.scenario, [closed[0], *dict.fromkeys(closed[1:])], 0)
    if false is not listed and any(answer[0].islower() for answer in answers[2:]):
        return question._replace(
            caution="Took a semicolon before a small letter to start another answer (a list leaves no doubt) in {}"
        )
    return question


def _split(joined: str, whole: str) -> list[str]:
    """`whole` is an answer that the file also gives by itself."""
    if ";" in whole and whole in joined:
        before, _, after = joined.partition(whole)
        return [*JOINT.split(before), whole, *JOINT.split(after)]
    return JOINT.split(joined)
