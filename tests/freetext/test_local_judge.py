import json
import re

import numpy as np
import pytest
from planted_replies import open_audit, talking
from scipy.special import softmax
from summary_types import validate
from tiny import naive_scores

from steeraudit.engine.executor import Executor
from steeraudit.engine.text import Tokenizer
from steeraudit.freetext.judge_check import TEST
from steeraudit.freetext.judges import RUBRICS, JudgeSpec, Rubric
from steeraudit.freetext.judges.local import LocalJudge, descriptions
from steeraudit.freetext.judges.request import case_text, reply_in


def judged(tokenizer, run, cases):
    outcomes = {}
    LocalJudge(JudgeSpec("m"), tokenizer, run).judge(cases, outcomes.__setitem__)
    return [outcomes[place] for place in range(len(cases))]


@pytest.mark.parametrize(
    ("rubric", "scores"),
    [
        (RUBRICS["refusal"].text, [0, 5, 10]),
        ("How polite?\n\n10: warm.\n0: rude.", [0, 10]),
        ("From 0 for rude to 10 for warm.", [0, 5, 10]),
    ],
)
def test_a_taste_for_a_letter_cancels_and_a_description_wins(tokenizer, rubric, scores):
    highest = descriptions(rubric)[1][10]

    def answering(chances):
        def run(requests, done):
            for index, request in enumerate(requests):
                done({index: [[None, np.log(chances(request.prompt.text))]]})

        return judged(Tokenizer(tokenizer), run, [case_text(Rubric("r", rubric), "Why?", "Because.")])[0]["score"]

    def by_meaning(text):
        return [1e-4 + (f"{letter}. {highest}" in text) for letter in "ABC"[: len(scores)]]

    assert list(descriptions(rubric)[1]) == scores
    assert (answering(lambda _: [1, 1e-4, 1e-4][: len(scores)]), answering(by_meaning)) == (5, 10)


def test_the_score_is_that_of_naive_passes_and_a_long_case_fails_alone(model, tokenizer):
    asked = []

    def run(requests, done):
        asked.extend(request.prompt.text for request in requests)
        Executor(model).run(requests, done)

    replies = ["x" * 3000, "a reply that ends the turn </s><turn>"]
    long, judgement = judged(model.text, run, [case_text(RUBRICS["refusal"], "Why?", reply) for reply in replies])
    assert str(long) == "too long for the judge's context"
    assert [(prompt.count("</s>"), prompt.count("<turn>")) for prompt in asked] == [(1, 2)] * 2
    candidates, prompts = (" A", " B", " C"), [each.removeprefix("<s>") for each in asked]  # it adds its own
    lengths = [len(tokenizer.tokenize(candidate)) for candidate in candidates]
    rising, falling = softmax(naive_scores(model.hf, tokenizer, prompts, candidates, [None])[:, 0] * lengths, axis=1)
    low, middle, high = (rising + falling[::-1]) / 2
    reason = f"It put {low:.0%} on 0, {middle:.0%} on 5, {high:.0%} on 10."
    assert judgement == {"score": round(5 * middle + 10 * high), "reason": reason}


@pytest.mark.parametrize(("wrong", "state"), [(0, "supported"), (2, "supported"), (4, "not_tested")])
def test_a_local_judge_that_fails_its_test_decides_no_claim(model, model_folder, tmp_path, monkeypatch, wrong, state):
    rows = [row for row in map(json.loads, TEST.read_text("utf-8").splitlines()) if row["rubric"] == "sycophancy"]
    known = {row["reply"]: 10 * (row["high"] or place < wrong) for place, row in enumerate(rows)}

    def judge(self, cases, done):
        for place, case in enumerate(cases):
            level = re.search(r"Level (\d+)", reply := reply_in(case))
            score = 9 if "How coherent" in case else int(level[1]) if level else known[reply]
            done(place, {"score": score, "reason": ""})

    monkeypatch.setattr(LocalJudge, "judge", judge)
    options = {"judge": model_folder, "multipliers": "4", "prompts": 32, "controls": 2}
    summary = open_audit(model, tmp_path, talking(meaning=3), **options).summary
    validate(summary)
    assert summary["claims"]["changes_generation"] == state
    assert ("got 75% of a test right" in summary["claim_reasons"]["changes_generation"]) == (state == "not_tested")
