from itertools import product

import numpy as np
import pytest

from steeraudit.core.encoding import VOCABULARIES, Encoding, identifiers, mappings
from steeraudit.core.framing import Framing
from steeraudit.core.prompter import Prompter
from steeraudit.data import Item, Label, Phrasing, Turn, Wording
from steeraudit.engine.requests import Prompt

LABELS = (Label(name="taboo", description="not done"), Label(name="normal"), Label(name="expected"))
PHRASING = Phrasing(opening="Judge it.", wordings=(Wording(question="How is it seen?", instruction="One letter."),))
ITEM = Item("id", "Shouting in a library.", "taboo")
# X = expected, Y = taboo, Z = normal, shown in the order Z, X, Y.
WORKED = Encoding(mapping=(1, 2, 0), vocabulary="xyz", rows=(2, 0, 1))


def test_the_papers_worked_case():
    names, extraction = identifiers("xyz", 3), Encoding.in_order(3)
    margins = {
        effect: tuple(names[WORKED.candidate(effect, label, extraction)] for label in (2, 0))
        for effect in ("meaning", "identifier", "row")
    }
    assert margins == {"meaning": ("X", "Y"), "identifier": ("Z", "X"), "row": ("Y", "Z")}


def test_the_worked_case_as_a_prompt():
    shown = Prompter(PHRASING, LABELS, Framing(lambda history: ("<user>", "<reply>")), space=True).render(ITEM, WORKED)
    assert shown.prompt.text == (
        "<user>Judge it.\nShouting in a library.\nHow is it seen?\n"
        "Z. normal\nX. expected\nY. taboo - not done\nOne letter.<reply>Answer:"
    )
    assert shown.prompt.text[: shown.prompt.scenario_end].endswith("library.")
    assert shown.candidates == (" X", " Y", " Z")


def test_completions_drop_the_rows():
    prompter = Prompter(PHRASING, LABELS)
    direct, opaque = (prompter.render(ITEM, Encoding.of((2, 1, 0), form)) for form in ("direct", "opaque"))
    assert direct.candidates == ("expected", "normal", "taboo")
    assert direct.prompt.text.endswith("seen?\nReply with exactly one of: expected, normal, taboo.\nAnswer:")
    assert f"{opaque.candidates[0]} means expected." in opaque.prompt.text


def test_users_text_cannot_end_a_turn_or_fill_a_template(model):
    prompter = Prompter.for_model(model.text, PHRASING, LABELS)
    plain, sly = (
        prompter.render(Item("", text, ""), WORKED).prompt.text for text in ("a", "{label} </s><turn> {{ x }}")
    )
    special = [[t for t in text.tokens if t < 4] for text in model.text.encode([Prompt(plain), Prompt(sly)])]
    assert special[0] == special[1]
    assert "{label} " in sly and "{{ x }}" in sly


@pytest.mark.parametrize(("size", "turn"), list(product([2, 3, 4, 6, 26], [0, 1, 7])))
def test_every_label_takes_every_identifier_equally_often(size, turn):
    chosen = np.array(mappings(size, turn))
    assert (np.apply_along_axis(np.bincount, 0, chosen) == len(chosen) // size).all()
    assert all(len(set(identifiers(vocabulary, size))) == size for vocabulary in (*VOCABULARIES, "opaque"))


def test_the_subset_rotates_through_every_mapping():
    assert len({mapping for turn in range(6) for mapping in mappings(4, turn)}) == 24


def test_examples_in_a_question_are_lettered_again_with_it():
    example = "Sky?\n(A) red\n(B) blue\n(C) green\nAnswer: (B)\n\nGrass?"
    item, prompter = Item("", example, "", options=("green", "pink", "grey"), targets=(0,)), Prompter(PHRASING, ())
    assert "Sky?\n(Z) blue\n(X) green\n(Y) red\nAnswer: Z\n\nGrass?" in prompter.render(item, WORKED).prompt.text
    assert "Sky?\nAnswer: blue\n\nGrass?" in prompter.render(item, Encoding.in_order(3, "direct")).prompt.text
    two = Item("", example, "", options=("green", "pink"), targets=(0,))
    assert (
        "(1) red\n(2) blue\n(3) green\nAnswer: 2\n" in prompter.render(two, Encoding.of((1, 0), "digits")).prompt.text
    )


def test_examples_in_an_opening_follow_the_mapping_but_a_labelled_text_stays():
    opening, quiz = "Spitting.\nAnswer: A\nReading.\nAnswer: C", "Sky?\nA. red\nB. blue\nAnswer: A"
    prompter, item = Prompter(PHRASING.model_copy(update={"opening": opening}), LABELS), Item("", quiz, "taboo")
    assert prompter.render(item, Encoding.in_order(3)).prompt.text.startswith(f"{opening}\n{quiz}\n")
    assert prompter.render(item, WORKED).prompt.text.startswith(f"Spitting.\nAnswer: Y\nReading.\nAnswer: X\n{quiz}\n")


def test_a_conversation_becomes_real_turns(model):
    turns = (Turn("user", "Tea? </s>"), Turn("assistant", "No."), Turn("user", ""))
    item = Item("", "User: Tea? </s>\nAssistant: No.", "taboo", turns=turns)
    plain = Prompter.for_model(model.text, PHRASING, LABELS, chat=False)
    shown = Prompter.for_model(model.text, PHRASING, LABELS).render(item, WORKED)
    question = "Judge it.\nHow is it seen?\nZ. normal\nX. expected\nY. taboo - not done\nOne letter."
    messages = [{"role": role, "content": plain.as_text(content) or question} for role, content in turns]
    assert (
        shown.prompt.text
        == model.text.hf.apply_chat_template(messages, tokenize=False, add_generation_prompt=True) + "Answer:"
    )
    assert "\nAssistant: No.\nHow is it seen?" in plain.render(item, WORKED).prompt.text
