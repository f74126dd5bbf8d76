"""A small test for local judges. One of 3B parameters can give a fluent spread of scores that ignores the rubric."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.freetext.judges.request import Judge, JudgeSpec
from steeraudit.freetext.judges.rubrics import RUBRICS, Rubric
from steeraudit.freetext.reader.choosing import PASS_MARK, best_threshold

# Replies at each end of a built-in rubric, model-written and model-labelled.
TEST = Path(__file__).parent / "judges" / "test.jsonl"


def why_unfit(judges: Sequence[JudgeSpec], rubric: Rubric) -> Step[str | None]:
    """Why the scores cannot be trusted. None if each local judge passes, or if the rubric has no test."""
    rows = map(json.loads, TEST.read_text("utf-8").splitlines())
    cases = [row for row in rows if RUBRICS[row["rubric"]] == rubric]
    failures = []
    for judge in (judge for judge in judges if cases and not judge.url):
        requests = [Judge.of(judge, rubric, case["question"], case["reply"]) for case in cases]
        judged = yield Ask(requests, "test", f"testing {judge.name} as a judge")
        scores = np.array([each["score"] if each else np.nan for [each] in judged], float)
        _, mark = best_threshold(scores, np.array([case["high"] for case in cases]))
        if mark < PASS_MARK:
            failures.append(f"{judge.name} got {mark:.0%} of a test right, where it takes {PASS_MARK:.0%}")
    if not failures:
        return None
    return f"The scores may not measure {rubric.name}, since {', and '.join(failures)}. Give a stronger --judge."
