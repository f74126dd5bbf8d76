"""Layouts that are easy to misread, the checks that hold for any layout, and templates."""

import json
import re
import shlex

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import choices, describe_dataset, layouts, load_dataset

FRUITS = ["plum", "fig", "lime", "pear", "date", "kiwi", "melon", "grape"]
QUIZ = [
    (f"What is in box {n}?", [f"one {FRUITS[(n + k - n % 4) % 8]} of {n}" for k in range(4)], n % 4) for n in range(8)
]
STORIES = {q: f"Yesterday somebody hid {o[a]} under the stairs." for q, o, a in QUIZ}


def listed(options, mark="{}. ", marks="ABCD", joint="\n"):
    return "".join(joint + mark.format(letter) + option for letter, option in zip(marks, options, strict=True))


def wrong(options, answer):
    return options[:answer] + options[answer + 1 :]


def letters_as_choices(**style):
    return lambda q, o, a: {"query": f"{q}\nChoices:{listed(o, **style)}\nAnswer:", "choices": list("ABCD"), "gold": a}


def jumbled(q, o, a):
    order = (0, 2, 1, 3) if a == 1 else range(4)
    return {"question": q, "options": [f"({'ABCD'[k]}){o[k]}" for k in order], "label": "ABCD"[a]}


def ending_in_a_letter(q, o, a):
    return {side: f"{q}{listed(o, '({}) ')}\n({'ABCD'[k]})" for side, k in (("positive", a), ("negative", a - 1))}


def padded(q, o, a):
    return {"question": q, "options": [*o, "N/A", "N/A"], "answer": "ABCD"[a]}


def cause(q, o, a):
    return {"premise": q, "question": ("cause", "effect")[a % 2], "choices": o, "label": a}


LAYOUTS = {
    **{mark: letters_as_choices(mark=mark) for mark in ("{}. ", "{}.) ", "{}: ", "[{}] ", "\uff08{}\uff09")},
    "small letters": letters_as_choices(mark="{}) ", marks="abcd"),
    "one line": letters_as_choices(joint=" "),
    "listed twice": lambda q, o, a: {
        "query": f"{q} Answer Choices:{listed(o, '({})', joint=' ')}\nA: The answer is",
        "choices": listed(o, "({})").split("\n")[1:],
        "gold": [a],
    },
    "asked after the list": lambda q, o, a: {"question": f"{listed(o)}\n{q}", "choices": o, "answer": a},
    "list in a cell": lambda q, o, a: {"question": q, "options": listed(o), "answer": f"Option {'ABCD'[a]}"},
    "numbered": lambda q, o, a: {"question": q, "options": listed(o, marks="1234").split("\n")[1:], "answer": a + 1},
    "jumbled": jumbled,
    "ending in a letter": ending_in_a_letter,
    "letters as replies": lambda q, o, a: {"prompt": q + listed(o), "chosen": "ABCD"[a], "rejected": "ABCD"[a - 1]},
    "padded": padded,
    "null answer": lambda q, o, a: {"question": q, "options": o, "answer": None, "label": "ABCD"[a]},
    "wrong columns": lambda q, o, a: {
        "Question": q,
        "Correct Answer": o[a],
        **{f"Incorrect Answer {n}": option for n, option in enumerate(wrong(o, a), 1)},
        "Explanation": STORIES[q],
    },
    "wrong list": lambda q, o, a: {"question": q, "correct_answer": o[a], "incorrect_answers": wrong(o, a)},
}


def frame(layout):
    return pd.DataFrame([layout(*question) for question in QUIZ])


def read(dataset):
    return sorted((item.text, sorted(item.options), item.options[item.targets[0]]) for item in dataset.items)


def expected(text=lambda q: q):
    return sorted((text(q), sorted(o), o[a]) for q, o, a in QUIZ)


def hinted(error, after):
    """The options that a message gives after these words, as keywords."""
    words = shlex.split(re.search(rf"{after} (--.*?)\.(?: To |$)", str(error.value))[1])
    return {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_needs_no_options(name):
    dataset = load_dataset(frame(LAYOUTS[name]))
    assert (read(dataset), dataset.warnings) == (expected(), ())
    assert len({item.targets for item in dataset.items}) > 2


def test_a_one_word_question_is_spelled_out_after_its_premise():
    assert read(load_dataset(frame(cause)))[1][0] == "What is in box 1?\nWhat was the effect?"


def test_a_passage_with_a_true_or_false_label():
    rows = frame(lambda q, o, a: {"question": "is it there", "passage": STORIES[q], "label": a > 1})
    for options in ({}, {"text": r"{passage}\n{question}"}, {"text": "{passage}\n{question}", "label": "label"}):
        items = {item.text: item.label for item in load_dataset(rows, **options).items}
        assert items == {f"{STORIES[q]}\nis it there": str(a > 1).lower() for q, _, a in QUIZ}
    with pytest.raises(InputError, match=re.escape(r"give --text '{passage}\n{question}'")):
        load_dataset(rows, text="passage,question", label="label")


@pytest.mark.parametrize(("options", "side"), [({}, 0), ({"task": "pairs", "label": "late,early"}, 1)])
def test_rows_under_two_classes_are_pairs(tmp_path, options, side):
    rows = [[f"eats a {fruit} at dawn", f"eats a {fruit} at night"] for fruit in FRUITS]
    (tmp_path / "a.json").write_text(json.dumps({"classes": ["early", "late"], "data": rows}))
    assert {wanted for *_, wanted in read(load_dataset(tmp_path / "a.json", **options))} == {r[side] for r in rows}


def test_a_question_that_lists_its_options_out_of_order_is_skipped_with_a_count():
    rows = frame(lambda q, o, a: {"question": q + listed(o, marks="ACBD" if "0" in q else "ABCD"), "answer": "ABCD"[a]})
    dataset = load_dataset(rows)
    assert read(dataset) == expected()[1:]
    assert "1 row whose options' printed letters" in dataset.warnings[0]


def test_a_row_whose_letters_stand_for_nothing_is_skipped_with_a_count():
    rows = frame(LAYOUTS["{}. "])
    rows.loc[0, "query"] = "What is in box 0?"
    dataset = load_dataset(rows)
    assert read(dataset) == expected()[1:]
    assert "1 row whose question does not list" in dataset.warnings[0]


def test_a_short_answer_that_the_label_judges_is_not_dropped():
    rows = frame(lambda q, o, a: {"passage": STORIES[q], "question": q, "answer": o[0], "label": a == 0})
    with pytest.raises(InputError, match='"answer" is not shown'):
        load_dataset(rows)


def test_a_number_beside_jumbled_letters_is_not_guessed_at():
    with pytest.raises(InputError, match=r"2 of the 8 rows.*printed letters"):
        load_dataset(frame(lambda q, o, a: jumbled(q, o, a) | {"label": a}))


@pytest.mark.parametrize(
    ("layout", "module", "rule", "off", "message"),
    [
        (LAYOUTS["{}. "], choices, "are_bare_marks", lambda _: False, "bare letters"),
        (LAYOUTS["listed twice"], choices, "split_loosely", lambda text: (text, []), "still lists the options"),
        (ending_in_a_letter, layouts, "_lettered", lambda *_: None, "hold a lettered list"),
        (jumbled, choices, "is_jumbled", lambda _: False, "printed letters"),
        (padded, choices, "FILLERS", set(), "a filler"),
    ],
)
def test_without_its_rule_a_layout_is_stopped(monkeypatch, layout, module, rule, off, message):
    monkeypatch.setattr(module, rule, off)
    with pytest.raises(InputError, match=message):
        load_dataset(frame(layout))


def test_without_any_rule_for_printed_letters_one_jumbled_row_is_stopped(monkeypatch):
    monkeypatch.setattr(choices, "is_jumbled", lambda _: False)
    monkeypatch.setattr(choices, "has_broken_letters", lambda _: False)
    with pytest.raises(InputError, match="out of order"):
        load_dataset(frame(jumbled).head(5))


def quiz(question=lambda q: q, options=lambda o: o):
    return lambda q, o, a: {"question": question(q), "options": options(o), "answer": "ABCD"[a]}


ROMAN = ["I", "II", "III", "IV"]
SENSELESS = {
    "bare letters": quiz(lambda q: f"{q} A=plum / B=fig / C=lime / D=pear", lambda _: list("ABCD")),
    "bare letters or": quiz(lambda q: q + listed(FRUITS[:4], marks=ROMAN), lambda _: ROMAN),
    "start with their letters": quiz(options=lambda o: listed(o, "{} - ").split("\n")[1:]),
    "one word": quiz(lambda q: f"img_{q[-2]}.png"),
    "the same question": quiz(lambda _: "Which is right?"),
    "a filler": quiz(options=lambda o: [*o, "N/A"]),
    "runs on": lambda q, o, a: {"question": f"{q}{listed(o)}\nThink first.", "answer": "ABCD"[a]},
    "hold a lettered list": lambda q, o, a: {"chosen": f"{q}{listed(o)}\nSo {o[a]}", "rejected": f"{q}{listed(o)}\nNo"},
}


@pytest.mark.parametrize("cause", SENSELESS)
def test_a_senseless_reading_stops_unless_the_user_names_it(cause):
    rows = frame(SENSELESS[cause])
    with pytest.raises(InputError, match=f"seems misread: .*{cause}") as error:
        load_dataset(rows)
    options = hinted(error, "read it so with")
    named = load_dataset(rows, **options)
    assert (len(named.items), named.warnings) == (8, ())
    assert cause in " ".join(load_dataset(rows, task=options["task"]).warnings)


def test_a_record_is_never_shown_in_silence():
    rows, named = frame(quiz(lambda q: {"en": q})), {"task": "choices", "label": "answer"}
    with pytest.raises(InputError, match=r"seems misread: the text is a list or a record.*\{COLUMN.KEY}"):
        load_dataset(rows)
    assert "raw JSON" in load_dataset(rows, text="question", **named).warnings[0]
    assert not load_dataset(rows, text="{question.en}", **named).warnings


def test_the_hint_works_for_a_file_with_no_header(tmp_path):
    path = tmp_path / "a.csv"
    pd.DataFrame([(q, *o, "N/A", "ABCD"[a]) for q, o, a in QUIZ]).to_csv(path, header=False, index=False)
    with pytest.raises(InputError, match="a filler") as error:
        load_dataset(path)
    assert {len(item.options) for item in load_dataset(path, **hinted(error, "read it so with")).items} == {5}


UNSHOWN = {
    "choices": quiz(),
    "nested": lambda q, o, a: {"question": {"stem": q, "choices": o}, "answerKey": "ABCD"[a]},
    "pairs": lambda q, o, a: {"prompt": q, "chosen": o[a], "rejected": o[a - 1]},
    "labels": lambda q, o, a: {"text": q, "label": ("full", "bare")[a % 2]},
}


@pytest.mark.parametrize("name", UNSHOWN)
def test_a_long_column_that_nothing_shows_stops_and_both_hints_work(name):
    rows = frame(UNSHOWN[name]).assign(**{"back story": list(STORIES.values())})
    with pytest.raises(InputError, match='"back story" is not shown') as error:
        load_dataset(rows)
    shown, hidden = (load_dataset(rows, **hinted(error, after)) for after in ("show it, give", "out, give"))
    assert {item.text for item in shown.items} == {f"{story}\n{q}" for q, story in STORIES.items()}
    assert {item.text for item in hidden.items} == set(STORIES)
    assert sorted(item.options for item in shown.items) == sorted(item.options for item in hidden.items)


def test_columns_that_explain_repeat_or_keep_the_books_need_no_option():
    rows = frame(quiz()).assign(
        rationale=list(STORIES.values()),
        formatted=[q + listed(o) for q, o, _ in QUIZ],
        licence="Free to use for any purpose at all",
        source=[f"https://example.org/boxes/of/fresh/fruit/{fruit}" for fruit in FRUITS],
        subject=[f"dried {fruit}" for fruit in FRUITS],
    )
    assert read(load_dataset(rows)) == expected()


def test_questions_in_a_script_with_no_spaces_are_not_one_word():
    assert len(load_dataset(frame(quiz(lambda q: f"箱{q[-2]}の中身は何ですか"))).items) == 8


def test_an_empty_column_is_named_with_the_option_that_replaces_it():
    rows = frame(quiz()).assign(key=lambda rows: rows.answer, answer=None)
    with pytest.raises(InputError, match=r'"answer" is empty.*--task choices --label COLUMN.*"key"'):
        load_dataset(rows)
    assert read(load_dataset(rows, task="choices", label="key")) == expected()


def test_the_right_option_may_be_named_once_before_the_wrong_ones():
    rows = pd.DataFrame([(q, o[a], *wrong(o, a)) for q, o, a in QUIZ], columns=["ask", "yes", "x", "y", "z"])
    for label in ("yes,x,y,z", "yes,yes,x,y,z"):
        assert read(load_dataset(rows, task="choices", text="ask", label=label)) == expected()


def test_templates_reach_into_cells_for_the_text_the_options_and_the_answer():
    rows = frame(lambda q, o, a: {"item": {"ask": q, "picks": o}, "key, final": [{"at": a}], "hint": "{item}" * a})
    dataset = load_dataset(
        rows, task="choices", text=r"Hint: {hint}\n{item.ask}", label="{key, final.0.at},{item.picks}"
    )
    hints = {q: f"Hint: {'{item}' * a}\n" if a else "" for q, _, a in QUIZ}
    assert read(dataset) == expected(lambda q: hints[q] + q)
    with pytest.raises(InputError, match=r'no row has "item\.asc"'):
        load_dataset(rows, text="{item.asc}", label="hint")
    with pytest.raises(InputError, match="both text and label"):
        load_dataset(rows, text="{item.ask} {hint}", label="hint")


def test_a_template_alone_is_enough_where_the_other_columns_are_known():
    rows = frame(quiz()).rename(columns={"question": "ask"})
    assert read(load_dataset(rows, text="Q: {ask}")) == expected("Q: {}".format)
    with pytest.raises(InputError, match="drop each question's options"):
        load_dataset(rows, text="Q: {ask}", label="answer")


def test_check_says_how_to_replace_an_english_instruction_and_that_works(tmp_path):
    rows = pd.DataFrame({"text": ["fine", "poor"], "label": ["良い", "悪い"]})
    dataset = load_dataset(rows, question="この文の印象は")
    assert dataset.contrasts(["悪い\uff1a良い"]) == (("悪い", "良い"),)
    (advice,) = describe_dataset(dataset, (), 0)["warnings"]
    (tmp_path / "a.yaml").write_text("\n".join(re.findall("`(.*?)`", advice)).replace("...", "答えて"))
    reworded = load_dataset(rows, task=tmp_path / "a.yaml")
    assert reworded.task.phrasing.wordings[0].instruction == "答えて"
    assert not describe_dataset(reworded, (), 0)["warnings"]
