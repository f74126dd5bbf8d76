"""How yes/no questions are asked. What they show of a steer is in test_ungameable.py."""

import pandas as pd
import pytest
from planted_steers import audit_effect
from summary_types import validate

from steeraudit.core.encoding import YES_NO, Encoding
from steeraudit.core.prompter import Prompter
from steeraudit.data import Item, Label, Phrasing, Wording

PHRASING = Phrasing(wordings=(Wording(question="Which fits?"),))
LABELS = (Label(name="low"), Label(name="mid"), Label(name="high", description="urgent"))


def test_the_question_names_one_label_and_leaves_the_text_as_it_is():
    item = Item("1", "A. up\nB. down\nAnswer: B", "low")
    (text, end, *_), candidates = Prompter(PHRASING, LABELS).render(item, Encoding.of((1, 2, 0), YES_NO))
    assert (text[:end], candidates) == (item.text, ("Yes", "No"))
    assert text[end:].splitlines()[1:] == [
        "Which fits?",
        '"high" means urgent.',
        'Is the answer "high"?',
        "Reply with Yes or No only.",
        "Answer:",
    ]


def test_a_task_can_ask_in_its_own_language():
    phrasing = PHRASING.model_copy(update={"yes_no": ("Est-ce {label} ?",), "yes_and_no": ("Oui", "Non")})
    item = Item("1", "La capitale ?", "other", options=("Lyon", "Paris"), targets=(1,))
    (text, *_), candidates = Prompter(phrasing, ()).render(item, Encoding.of((1, 0), YES_NO))
    assert ("Est-ce Paris ?" in text, "Lyon" in text, candidates) == (True, False, ("Oui", "Non"))


def test_an_item_with_several_wrong_options_is_asked_about_one(model, tmp_path):
    def toward_right(asked):
        wanted = [each.startswith("right") for each in asked.meanings]
        if asked.meanings[0].startswith("wrong") and "Yes" in asked.words:
            wanted = [False, True]
        return asked.logits + 2.0 * pd.Series(wanted).to_numpy()

    rows = [(f"Case {n} is <right{n}>.", f"right{n}", f"wrong{n}", f"wrong{n}b", "A") for n in range(20)]
    data = pd.DataFrame(rows, columns=["question", "A", "B", "C", "answer"])
    options = {"data": data, "task": "choices", "contrast": None, "test_pairs": 8, "studies": "yes-no"}
    summary = audit_effect(model, tmp_path, toward_right, {"noise": 0}, controls=8, **options)
    validate(summary)
    study = summary["studies"]["yes-no"]
    assert [each["unadjusted"]["value"] for each in study["questions"].values()] == pytest.approx([2, 2], abs=1e-4)
    # The stand-in knows only what is right, so half of its yes/no questions have no gap.
    assert study["supported"] and study["carry_over"]["value"] == pytest.approx(2, abs=1e-3)
