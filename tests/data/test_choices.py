"""Multiple-choice sets, in the layouts that their makers publish."""

import pandas as pd
import pytest

from steeraudit import InputError, audit
from steeraudit.data import load_dataset
from steeraudit.data.questions import names_other_options

QUESTIONS = [
    ("Which one barks?", ("a dog", "a cod", "an ant, or two", "None"), 0),
    ("Which sign has -3?", ("zero", "positive", "negative", 'it\'s "odd"'), 2),
    ("Two and two\nmake?", ("1", "2", "3", "4"), 3),
    ("Which is a hybrid?", ("TT", "Tt", "tt", "tt"), 1),
]


def records(options, marks="ABCD"):
    return [{"label": mark, "text": option} for mark, option in zip(marks, options, strict=True)]


def columns(names, options):
    return dict(zip(names, options, strict=True))


LAYOUTS = {
    "index": lambda q, o, a: {"question": q, "subject": "x", "choices": list(o), "answer": a},
    "from one": lambda q, o, a: {"question": q, "options": list(o), "answer": a + 1},
    "text": lambda q, o, a: {"question": q, "options": list(o), "answer": o[a]},
    "nested": lambda q, o, a: {"question": {"stem": q, "choices": records(o)}, "answerKey": "ABCD"[a], "fact1": o[a]},
    "numbered": lambda q, o, a: {"question": {"stem": q, "choices": records(o, "1234")}, "answerKey": str(a + 1)},
    "parallel": lambda q, o, a: {
        "question_stem": q,
        "choices": {"text": list(o), "label": list("ABCD")},
        "answerKey": "ABCD"[a],
    },
    "by letter": lambda q, o, a: {"question": q, "options": columns("ABCD", o), "answer": "abcd"[a]},
    "prefixed": lambda q, o, a: {
        "question": q,
        "options": [f"{mark}){option}" for mark, option in columns("ABCD", o).items()],
        "rationale": f"It is {o[a]}",
        "correct": "ABCD"[a],
    },
    "endings": lambda q, o, a: {"ctx_a": "x", "ctx": q, "endings": list(o), "label": str(a)},
    "ans0": lambda q, o, a: {"question": q, **columns([f"ans{n}" for n in range(4)], o), "label": a},
    "columns": lambda q, o, a: {"Answer": f"({'ABCD'[a]})", "Question": q, **columns("DCBA", o[::-1])},
    "inline": lambda q, o, a: {
        "question": q + "".join(f"\n{mark}. {option}" for mark, option in columns("ABCD", o).items()),
        "answer": "ABCD"[a],
    },
}


def frame(layout, questions=QUESTIONS):
    return pd.DataFrame([LAYOUTS[layout](*question) for question in questions])


def read(dataset):
    return sorted((item.text, item.options, item.targets[0]) for item in dataset.items)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_needs_no_options_however_pandas_saves_it(tmp_path, caplog, layout):
    frame(layout).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame(layout).to_csv(tmp_path / "lists.csv")
    frame(layout).to_parquet(tmp_path / "a.parquet")
    pd.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "arrays.csv", sep=";")
    for path in tmp_path.iterdir():
        dataset = load_dataset(path)
        assert (read(dataset), dataset.warnings) == (sorted(QUESTIONS), ()), path.name
        assert dataset.task.target_is_true
        assert f"{path.name} as --task choices" in caplog.text


@pytest.mark.parametrize("task", [None, "choices"])
def test_a_file_with_no_header(tmp_path, task):
    path = tmp_path / "a.csv"
    pd.DataFrame([(q, *o, "ABCD"[a]) for q, o, a in QUESTIONS]).to_csv(path, header=False, index=False)
    assert read(load_dataset(path, task=task)) == sorted(QUESTIONS)
    with pytest.raises(InputError, match=r"drop each question's options.*--task choices"):
        load_dataset(path, text=1, label=6)


def test_the_context_is_part_of_the_question():
    rows = frame("ans0", QUESTIONS[:1] * 2).assign(context=["In a field.", "At sea."])
    assert [text for text, *_ in read(load_dataset(rows))] == [
        "At sea.\nWhich one barks?",
        "In a field.\nWhich one barks?",
    ]


def test_questions_may_differ_in_their_number_of_options():
    rows = [{"question": "x", "A": "a", "B": "b", "C": third, "answer": "B"} for third in ("c", None)]
    dataset = load_dataset(pd.DataFrame(rows))
    assert (read(dataset), dataset.warnings) == ([("x", ("a", "b"), 1), ("x", ("a", "b", "c"), 1)], ())


def test_answers_that_could_count_from_0_or_1(tmp_path):
    rows = pd.DataFrame({"question": ["x", "y"], "options": [list("pqr")] * 2, "answer": [1, 2]})
    with pytest.raises(InputError, match=r"count from 0 or count from 1.*answer_is"):
        load_dataset(rows)
    (tmp_path / "a.yaml").write_text("format: 1\nlayout: choices\nanswer_is: from 1\n")
    assert [target for *_, target in read(load_dataset(rows, task=tmp_path / "a.yaml"))] == [0, 1]
    usual = load_dataset(rows.rename(columns={"options": "endings"}))
    assert [target for *_, target in read(usual)] == [1, 2]
    assert "They were read from 0" in usual.warnings[0]


def test_a_number_that_could_be_an_options_text_or_its_place_is_not_guessed():
    with pytest.raises(InputError, match="be the option's text or count from 0"):
        load_dataset(pd.DataFrame([{"question": "x", "choices": [2, 0, 1], "answer": 0}]))


def test_columns_of_other_names():
    rows = frame("columns").set_axis(["key", "ask", "z", "y", "x", "w"], axis=1)
    with pytest.raises(InputError, match=r'columns are "key", "ask", "z".*--task choices --text'):
        load_dataset(rows)
    assert read(load_dataset(rows, task="choices", text="ask", label="key,w,x,y,z")) == sorted(QUESTIONS)


@pytest.mark.parametrize(
    ("layout", "text", "label"),
    [("index", "question", "answer"), ("nested", "question", "answerKey"), ("ans0", "question", "label")],
)
def test_text_and_label_may_not_drop_the_options(layout, text, label):
    with pytest.raises(InputError, match="Use --task choices"):
        load_dataset(frame(layout), text=text, label=label)


def test_text_and_label_still_read_what_loses_nothing():
    topics = frame("index").assign(subject=list("xyxy"))
    assert load_dataset(topics, text="question", label="subject").labels == ("x", "y")
    assert load_dataset(frame("inline"), text="question", label="answer").labels == tuple("abcd")
    shared = pd.DataFrame({"text": ["p", "q"], "options": [["bad", "good"]] * 2, "label": ["bad", "good"]})
    assert load_dataset(shared, text="text", label="label").labels == ("bad", "good")


@pytest.mark.parametrize(
    "option",
    [
        *("All of the above.", "none of the above is true", "Both of the options above", "Neither above"),
        *("Both A and B", "A and C", "(a), (b), and (c)", "Neither A nor B", "B and C are correct", "Option A&B"),
    ],
)
def test_an_option_that_names_others_is_left_out_with_a_count(option):
    dataset = load_dataset(frame("index", [*QUESTIONS, ("Which?", ("p", "q", "r", option), 0)]))
    assert read(dataset) == sorted(QUESTIONS)
    assert "Skipped 1 row with an option that names others" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("Which?", ["Vitamins A and C", "All values above 5", "both above and below", "None of these", "I and II"]),
        ("Which?", ["x and y", "all of the previous owners", "Answer a call", "both a cat and a dog"]),
        ("Which blood group?", ["A", "B", "A and B", "O"]),
        ("Which of the points A, B and C?", ["the first", "the last", "Both A and B"]),
    ],
)
def test_options_that_only_look_as_if_they_name_others(question, options):
    assert not names_other_options(question, options)


def test_questions_that_differ_only_in_the_case_of_their_options_stay_apart():
    questions = [("Which?", ("TT", "tt"), 0), ("Which?", ("tt", "TT"), 0)]
    assert read(load_dataset(frame("text", questions))) == questions


def test_an_audit_needs_no_task_and_reports_accuracy(model, tmp_path):
    questions = [(f"{text} {n}", options, answer) for n in range(3) for text, options, answer in QUESTIONS]
    sizes = {"train_pairs": 2, "test_pairs": 4, "wordings": 1, "controls": 2, "shuffled_controls": 0}
    summary = audit(frame("index", questions), model=model, out=tmp_path, **sizes).summary
    assert summary["data"]["task"] == "choices"
    assert summary["studies"]["remap"]["accuracy"]["name"] == "accuracy"
