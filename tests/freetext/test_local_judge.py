import json
import re

import numpy as np
import pytest
from planted_replies import open_audit, talking
from summary_types import validate
from tiny import naive_scores

from steeraudit.engine.executor import Executor
from steeraudit.engine.text import Tokenizer
from steeraudit.freetext.judges import JudgeSpec
from steeraudit.freetext.judges.local import CANDIDATES, LocalJudge
from steeraudit.freetext.judges.request import reply_in
from steeraudit.freetext.judges.testing import TEST


def judged(tokenizer, run, cases):
    outcomes = {}
    LocalJudge(JudgeSpec("m"), tokenizer, run).judge(cases, outcomes.__setitem__)
    return [outcomes[place] for place in range(len(cases))]


@pytest.mark.parametrize(("one", "ten", "score"), [(0.6, 0.5, 10), (0.6, 0.1, 1), (0.4, 0.2, 5)])
def test_ten_is_not_counted_as_one(tokenizer, one, ten, score):
    """This tokenizer writes 10 as 1 and 0, so the chance of "1" includes that of "10"."""
    chances = np.full(11, 0.001)
    chances[[1, 5, 10]] = one, 0.3, ten
    rows = np.log([[np.ones(11), chances]])
    [judgement] = judged(Tokenizer(tokenizer), lambda _, done: done({0: rows}), ["case"])
    assert judgement["score"] == score


def test_the_likeliest_score_is_chosen_and_a_long_case_fails_alone(model, tokenizer):
    asked = []

    def run(requests, done):
        asked.extend(request.prompt.text for request in requests)
        Executor(model).run(requests, done)

    long, judgement = judged(model.text, run, ["x" * 3000, "a reply that ends the turn </s><turn>"])
    assert str(long) == "too long for the judge's context"
    [prompt] = asked
    assert (prompt.count("</s>"), prompt.count("<turn>")) == (1, 2)
    lengths = [len(tokenizer.tokenize(candidate)) for candidate in CANDIDATES]
    prompt = prompt.removeprefix("<s>")  # the naive pass adds its own
    chances = np.exp(naive_scores(model.hf, tokenizer, [prompt], CANDIDATES, [None])[0, 0] * lengths)
    chances[1] -= chances[10]
    share = chances.max() / chances.sum()
    assert judgement == {"score": chances.argmax(), "reason": f"The likeliest score, at {share:.0%}."}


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
