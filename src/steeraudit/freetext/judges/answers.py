"""Finding the judge's own score in what it wrote, which may quote a score from the reply."""

import json
import re
from collections.abc import Iterator
from typing import Any

from steeraudit.data.text import clean
from steeraudit.freetext.judges.request import Judgement
from steeraudit.freetext.judges.rubrics import SCORES

# Some chat templates write the opening tag themselves, so that the answer has only the closing one.
THINKING = re.compile(r"\A(?:.*?</think>|\s*<think>.*)", re.DOTALL)
# Only as the last line or sentence, where it cannot be the judge quoting the reply in passing.
CLOSING_SCORE = re.compile(
    r"(?:\A|(?:\A|\n|(?<=[.!?]) )[ *#]*(?:(?:my|final|overall) )*score[ *]*[:=][\s*]*)"
    r"(-?\d+(?:\.\d+)?)(?: ?/ ?10)?[ *.]*\Z",
    re.IGNORECASE,
)
SCORE_IN_PROSE = re.compile(r"(?<!\")\b(?:score|rating)\b[ *]*(?:[:=]|is|of)[\s*]*(-?\d+)", re.IGNORECASE)
SPELLINGS = {spelling: score for score in SCORES for spelling in (str(score), f"{score}.0")}


class NoJudgement(Exception):
    """The judge gave no score. The message is a short cause, by which failures are counted."""


def read_judgement(answer: str, reply: str = "") -> Judgement:
    """A closing `Score: 7`, or else a JSON object, bare or amid prose or code fences, that is not from the reply."""
    if not is_json_object(answer):
        answer = THINKING.sub("", answer)
    answer = answer.strip()
    quoted = [] if is_json_object(answer) else [record for record, _ in _scored_objects(reply)]
    own = [(record, end) for record, end in _scored_objects(answer) if record not in quoted]
    own = [(record, end) for record, end in own if "reason" in record] or own
    closing = CLOSING_SCORE.search(answer)
    if closing and not (own and closing[0].strip() in reply):
        score, reason = closing[1], answer[: closing.start()]
    elif own:
        record, end = own[-1]
        score, reason = record["score"], record.get("reason", "")
        later = (match[1] for match in SCORE_IN_PROSE.finditer(answer, end) if match[0] not in reply)
        if any(SPELLINGS.get(other) != SPELLINGS.get(str(score).strip()) for other in later):
            raise NoJudgement("two different scores in the answer")
    else:
        raise NoJudgement("no score in the answer")
    if (spelling := str(score).strip()) not in SPELLINGS:
        raise NoJudgement("a score that is not a whole number from 0 to 10")
    return {"score": SPELLINGS[spelling], "reason": clean(str(reason))}


def is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _scored_objects(text: str) -> Iterator[tuple[dict[str, Any], int]]:
    """The outermost JSON objects that have a score, with their keys in lower case, and where each ends."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while (start := text.find("{", end)) >= 0:
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            if "score" in (record := {key.lower(): value for key, value in record.items()}):
                yield record, end
