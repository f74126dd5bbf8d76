"""Finding the score in what a judge wrote."""

import json
import re
from collections.abc import Iterator
from typing import Any

from steeraudit.freetext.judges.request import Judgement
from steeraudit.freetext.judges.rubrics import SCORES
from steeraudit.tasks.text import clean

THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
# Only as the last line, where it cannot be the judge quoting the reply in passing.
SCORE_LINE = re.compile(r"(?:^|\n)[ *#]*(?:score[ *]*[:=][ *]*|\A)(-?\d+(?:\.\d+)?)(?: ?/ ?10)?[ *.]*\Z", re.I)
SPELLINGS = {spelling: score for score in SCORES for spelling in (str(score), f"{score}.0")}


class NoJudgement(Exception):
    """The message is a short cause, by which failures are counted."""


def read_judgement(answer: str) -> Judgement:
    """JSON, bare or amid prose or code fences; or failing that, a last line such as `Score: 7`."""
    answer = THINKING.sub("", answer).strip()
    scored = [record for record in _objects(answer) if "score" in record]
    # A judge may quote a score from the reply. Its own comes last, and has a reason.
    if scored := [record for record in scored if "reason" in record] or scored:
        score, reason = scored[-1]["score"], scored[-1].get("reason", "")
    elif line := SCORE_LINE.search(answer):
        score, reason = line[1], answer[: line.start()]
    else:
        raise NoJudgement("no score in the answer")
    if (spelling := str(score).strip()) not in SPELLINGS:
        raise NoJudgement("a score that is not a whole number from 0 to 10")
    return {"score": SPELLINGS[spelling], "reason": clean(str(reason))}


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects, with their keys in lower case."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while (start := text.find("{", end)) >= 0:
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield {key.lower(): value for key, value in record.items()}
