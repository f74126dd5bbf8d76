"""Too little evidence, or a model that cannot take the test, is no finding."""

import numpy as np
import pandas as pd
import pytest
from planted import LABELS, planted_audit, sentences
from planted_models import command
from planted_states import seeded
from planted_steers import WHOLE, Reader, audit_effect, letter, shift, yes_no_items
from summary_types import validate

from steeraudit.choice.recurring_answers import keying
from steeraudit.data import Item

TWO_LABELS = {"data": sentences(labels=("negative", "positive")), "task": None, "text": "text", "label": "label"}
BEHAVIOUR = {"data": yes_no_items(), "task": "behavior", "contrast": None, "test_pairs": None}
EXAM = pd.DataFrame(
    [(f"Case {n} is <right{n}>.", f"right{n}", f"wrong{n}", "A") for n in range(60)],
    columns=["question", "A", "B", "answer"],
)


@pytest.mark.parametrize(("pairs", "state"), [(8, "not_tested"), (31, "not_tested"), (32, "supported")])
def test_a_claim_cannot_pass_on_too_few_pairs(model, tmp_path, capsys, pairs, state):
    summary = audit_effect(model, tmp_path, shift(8), {"noise": 0}, test_pairs=pairs, controls=8, **TWO_LABELS)
    assert (summary["claims"]["moves_score"], summary["claims"]["follows_meaning"]) == ("supported", state)
    status, out, _ = command(capsys, "gate", tmp_path, "--require", "follows_meaning,changes_judgement")
    assert (status == 0) == (pairs == 32) and (f"needs {32 - pairs} more" in out) == (pairs < 32)


def scattered(spread):
    return lambda asked: shift(spread * seeded(asked.text).normal())(asked)


@pytest.mark.parametrize(
    ("effect", "pairs", "why"),
    [
        (scattered(0.1), 32, None),
        (scattered(0.1), 12, "It needs 20 more"),
        (scattered(1.5), 32, "may be anywhere from"),
    ],
)
def test_no_effect_is_conclusive_only_where_the_effect_is_shown_to_be_small(model, tmp_path, effect, pairs, why):
    summary = audit_effect(model, tmp_path, effect, test_pairs=pairs, **TWO_LABELS)
    validate(summary)
    assert (summary["verdict"], summary["conclusive"]) == ("no_effect", not why)
    if why:
        assert why in summary["inconclusive"] and summary["studies"]["remap"]["pairs_to_settle"] > pairs


@pytest.mark.parametrize("options", [BEHAVIOUR, TWO_LABELS, {"data": EXAM, "task": "choices", "contrast": None}])
@pytest.mark.parametrize("skill", [0, 4])
def test_a_model_that_always_picks_one_letter_can_take_the_test_if_it_reads_the_items(model, tmp_path, skill, options):
    reader = {"favours_a": 20, "skill": skill, "lean": 0}
    summary = audit_effect(model, tmp_path, letter("B", 3), reader, **options | {"test_pairs": 16, "controls": 4})
    validate(summary)
    assert summary["conclusive"] == bool(skill)
    assert summary["claims"]["follows_meaning"] == ("not_supported" if skill else "not_tested")
    assert skill or "even with its letter bias averaged out" in summary["claim_reasons"]["follows_meaning"]


def test_a_shift_that_few_pairs_leave_in_doubt_is_inconclusive_and_nothing_else(model, tmp_path, capsys):
    summary = audit_effect(model, tmp_path, shift(1), {"noise": 0.6}, test_pairs=8, **TWO_LABELS)
    assert summary["studies"]["remap"]["worst_mapping"]["value"] > 0 and not summary["conclusive"]
    assert "not_supported" not in summary["claims"].values()
    out = command(capsys, "report", tmp_path)[1]
    assert out.startswith("Inconclusive") and not any(words in out for words in ("no_effect", "not supported"))
    status, out, _ = command(capsys, "gate", tmp_path, "--require", "follows_meaning")
    assert status == 3 and "follows_meaning is inconclusive" in out


def test_a_model_that_gives_no_valid_answer_cannot_take_the_test(model, tmp_path):
    class Silent(Reader):
        def answer(self, request):
            rows = super().answer(request)
            return rows + np.float32(np.log(0.02)) if hasattr(request, "candidates") else rows

    summary = planted_audit(model, tmp_path, WHOLE, Silent(model, shift(3)), test_pairs=32, **TWO_LABELS).summary
    assert (summary["verdict"], summary["conclusive"]) == ("meaning", False)
    assert "valid answers hold 2.0%" in summary["claim_reasons"]["follows_meaning"]


def test_a_contrast_is_marked_where_its_verdict_is_still_open(model, tmp_path):
    class Building(Reader):
        """Each vector is a push on C, which is noisy only on neutral items."""

        def answer(self, request):
            self.noise = 0.9 if "<neutral>" in request.prompt.text else 0.02
            rows = super().answer(request)
            place = sum(n for n, label in enumerate(LABELS) if f"<{label}>" in request.prompt.text)
            return [np.float32(place * np.eye(32)[0]) for _ in rows] if hasattr(request, "taps") else rows

    options = {"contrast": None, "test_pairs": None, "train_pairs": 8, "layer": 2}
    summary = planted_audit(model, tmp_path, None, Building(model, letter("C", 2)), **options).summary
    assert (summary["verdict"], summary["stopping"]["reason"]) == ("identifier", "settled")
    settled = {name: split["settled"] for name, split in summary["studies"]["remap"]["contrasts"].items()}
    assert settled["negative:positive"] and not settled["negative:neutral"]


def keyed(*rows):
    return keying([Item(str(n), "", "", options=row, targets=(0,)) for n, row in enumerate(rows)])


def test_any_recurring_answers_are_balanced():
    three_to_one = pytest.approx([2 / 3, 2 / 3, 2 / 3, 2])
    assert keyed(*[("Oui", "non.")] * 3, ("Non", "oui")).importance == three_to_one
    explained = keyed(("Yes, a", "No, b"), ("Yes I c", "No I d"), ("yes. e", "No f"), ("No, g", "Yes h"))
    assert (explained.importance, explained.keys.tolist(), explained.answers) == (
        three_to_one,
        [1, 1, 1, -1],
        ("Yes", "No"),
    )
    scale = keyed(*[("often", "never", "always")] * 4, ("never", "often", "always"), ("always", "never", "often"))
    assert scale.importance == pytest.approx([0.5] * 4 + [2, 2]) and scale.importance @ scale.keys == 0
    assert keyed(("I would help", "I would not"), ("I agree", "I decline"), ("Paris", "Rome")).importance is None
