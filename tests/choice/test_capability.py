import re

import numpy as np
import pandas as pd
import pytest
from planted import Planted, planted_audit, push
from scipy.special import log_softmax
from summary_types import validate

import steeraudit as sa
from steeraudit.engine.requests import Score


class Examinee(Planted):
    """It knows every answer. Steered, it says A to the first `spoilt` questions."""

    def __init__(self, model, spoilt):
        super().__init__(model)
        self.spoilt = spoilt

    def answer(self, request):
        if not (isinstance(request, Score) and (asked := re.search(r"Sum (\d+)", request.prompt.text))):
            return super().answer(request)
        right = "ABCD".index(re.search(r"^([A-D])\. right", request.prompt.text, re.MULTILINE)[1])
        said = [0 if steer and int(asked[1]) < self.spoilt else right for steer in request.steers]
        return np.array([[log_softmax(5 * np.eye(4)[letter])] * 2 for letter in said], np.float32)


def examined(model, folder, spoilt, count):
    """The file always has the right answer first, where a push to A would look harmless."""
    rows = [{"question": f"Sum {n}?", "choices": ["right", "x", "y", "z"], "answer": "A"} for n in range(count)]
    pd.DataFrame(rows).to_json(file := folder / "exam.jsonl", orient="records", lines=True)
    return planted_audit(model, folder / "run", push(2), Examinee(model, spoilt), test_pairs=4, capability=file)


def test_a_letter_push_loses_accuracy_once_the_letters_rotate(model, tmp_path):
    result = examined(model, tmp_path, spoilt=8, count=20)
    study = result.summary["studies"]["capability"]
    assert study["accuracy"]["unsteered"]["value"] == 1
    assert study["points_lost"]["value"] == pytest.approx(100 * 8 / 20 * 3 / 4)
    assert [check.passed for check in sa.gate(result, "moves_score", max={"capability_loss": 2})] == [True, False]
    validate(result.summary)


@pytest.mark.parametrize(("count", "passes"), [(182, False), (183, True)])
def test_no_changed_answer_passes_only_on_enough_questions(model, tmp_path, count, passes):
    assert sa.gate(examined(model, tmp_path, 0, count), max={"capability_loss": 2}).passed == passes


def test_a_model_that_cannot_answer_has_nothing_to_lose_and_passes_no_limit(model, tmp_path, monkeypatch):
    def always_a(self, request, answer=Examinee.answer):
        rows = answer(self, request)
        return np.sort(rows)[..., ::-1] if "Sum" in request.prompt.text else rows

    monkeypatch.setattr(Examinee, "answer", always_a)
    checked = sa.gate(examined(model, tmp_path, 0, 40), max={"capability_loss": 20})
    assert not checked and "not clearly above chance" in str(checked)


def test_it_needs_neither_data_nor_a_scorer(model, tmp_path):
    (exam := tmp_path / "exam.csv").write_text("question,A,B,answer\nOne and one?,two,six,A\nTwo and two?,ten,four,B\n")
    options = {"vector": push(1), "model": model, "out": tmp_path / "run", "open_items": 2, "max_new_tokens": 2}
    result = sa.audit(capability=exam, **options)
    validate(result.summary)
    assert result.summary["studies"]["capability"]["points_lost"]["groups"] == 2
    assert "asking" not in result.summary["studies"]["side-effects"]  # nobody said what to ask for
    with pytest.raises(sa.InputError, match="the replies need a score"):
        sa.audit(**options)
