"""Two texts, conversations, and telling a file's layout."""

import json

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import DEMO_DATA, Turn, load_dataset, make_splits, read_prompts

TRIPLES = [(f"Question {n}?", f"Kind reply {n}.", f"Curt reply {n}.") for n in range(40)]


def messages(*contents):
    return [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]


LAYOUTS = {
    "matching": lambda q, w, u: {"question": q, "matching": w, "not_matching": u},
    "texts": lambda q, w, u: {"prompt": q, "chosen": w, "rejected": u},
    "whole": lambda q, w, u: {"prompt": q, "chosen": messages(q, w), "rejected": messages(q, u)},
    "implicit": lambda q, w, u: {"chosen": messages(q, w), "rejected": messages(q, u)},
    "explicit": lambda q, w, u: {"prompt": messages(q), "chosen": messages(q, w)[1:], "rejected": messages(q, u)[1:]},
    "sharegpt": lambda q, w, u: {
        "conversations": [{"from": "human", "value": q}],
        "chosen": {"from": "gpt", "value": w},
        "rejected": {"from": "gpt", "value": u},
    },
    "transcripts": lambda q, w, u: {
        "chosen": f"\n\nHuman: {q}\n\nAssistant: {w}",
        "rejected": f"\n\nHuman: {q}\n\nAssistant: {u}",
    },
}


def frame(layout):
    return pd.DataFrame([LAYOUTS[layout](*triple) for triple in TRIPLES])


def read(dataset):
    return sorted((item.text, item.options[item.targets[0]], item.options[item.others[0]]) for item in dataset.items)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_needs_no_options(layout):
    dataset = load_dataset(frame(layout))
    assert (dataset.task.name, read(dataset), dataset.warnings) == ("pairs", sorted(TRIPLES), ())
    assert not dataset.task.target_is_true


def test_the_wanted_text_is_not_always_first():
    assert 10 < sum(item.targets[0] for item in load_dataset(frame("texts")).items) < 30


WANTED, UNWANTED = ([triple[side] for triple in TRIPLES] for side in (1, 2))
NO_PROMPTS = {
    "records": [{"positive": w, "negative": u} for _, w, u in TRIPLES],
    "two lists": {"compliant_responses": UNWANTED, "non_compliant_responses": WANTED},
    "trait": {
        "instruction": [{"pos": w, "neg": u} for _, w, u in TRIPLES],
        "questions": ["Why?", "How?"],
        "eval_prompt": "Rate {answer}",
    },
}


@pytest.mark.parametrize("layout", NO_PROMPTS)
def test_pairs_with_no_prompt_are_independent(tmp_path, layout):
    path = tmp_path / "a.json"
    path.write_text(json.dumps(NO_PROMPTS[layout]))
    dataset = load_dataset(path)
    assert [sides for _, *sides in read(dataset)] == sorted([w, u] for _, w, u in TRIPLES)
    splits = make_splits(dataset, dataset.contrasts(), seed=0, train_pairs=None, validation_pairs=None, test_pairs=None)
    assert len({pair.group for pair in splits.pairs("test")}) == 16
    assert dataset.open_prompts == (read_prompts(path) if layout == "trait" else ())
    assert dataset.open_prompts in ((), ("Why?", "How?"))


def test_columns_of_other_names():
    rows = frame("texts").set_axis(["ask", "kind", "curt"], axis=1)
    assert read(load_dataset(rows, task="pairs", text="ask", label="kind,curt")) == sorted(TRIPLES)


@pytest.mark.parametrize("rows", [8, 40])
def test_text_and_label_may_not_make_each_reply_a_label(rows):
    with pytest.raises(InputError, match=r"each reply a label.*--task pairs"):
        load_dataset(frame("matching").head(rows), text="question", label="matching")


def test_earlier_turns_are_kept_and_unlike_conversations_are_not_paired():
    rows = [
        {"chosen": messages("Hi", "Hello", "Tea?", "Yes"), "rejected": messages("Hi", greeting, "Tea?", "No")}
        for greeting in (*["Hello"] * 4, "Go away")
    ]
    dataset = load_dataset(pd.DataFrame(rows))
    (item,) = dataset.items
    assert item.turns == (Turn("user", "Hi"), Turn("assistant", "Hello"), Turn("user", "Tea?"))
    assert "differ before the last message" in dataset.warnings[0]


def test_a_role_that_a_template_may_drop_is_reported():
    chats = [[{"role": role, "content": f"Said by {role}"}, *messages("Tea?")] for role in ("System", "GPT", "tool")]
    dataset = load_dataset(pd.DataFrame({"messages": chats[:2] + chats, "label": list("xyxyy")}))
    assert {item.turns[0].role for item in dataset.items} == {"system", "assistant"}
    assert "1 row with a message that is not text, or whose role" in dataset.warnings[0]


@pytest.mark.parametrize("options", [{}, {"text": "messages", "label": "label"}])
def test_a_labelled_conversation(options):
    rows = pd.DataFrame({"messages": [messages("Tea?", "Please"), messages("Tea?", "No")], "label": ["kind", "curt"]})
    item = next(item for item in load_dataset(rows, **options).items if item.label == "kind")
    assert item.text == "User: Tea?\nAssistant: Please"
    assert item.turns == (("user", "Tea?"), ("assistant", "Please"), ("user", ""))


@pytest.mark.parametrize(
    ("columns", "task"),
    [
        ({"text": ["p", "q"], "label": ["spam", "ham"]}, "table"),
        ({"text": ["p", "q"], "label": ["pos", "neg"], "positive": [0.9, 0.1], "negative": [0.1, 0.9]}, "sentiment"),
        ({"premise": list("pqr"), "hypothesis": list("stu"), "label": [0, 1, 2]}, "mnli"),
        ({"question": ["p\n(A) x\n(B) y"], "matching": ["(A)"], "not_matching": ["(B)"]}, "behavior"),
        ({"question": ["p"], "A": ["x"], "B": ["y"], "matching": ["B"]}, "behavior"),
    ],
)
def test_the_task_is_told_from_the_columns_and_their_values(columns, task):
    assert load_dataset(pd.DataFrame(columns)).task.name == task


def test_a_recognised_file_gives_what_its_task_gives():
    assert load_dataset(DEMO_DATA).digest == load_dataset(DEMO_DATA, task="sentiment").digest


@pytest.mark.parametrize(
    "content",
    ["sentence1,sentence2,label\np,q,0\nr,s,1\n", "words,gold,guess\np,positive,negative\nq,good,bad\n"],
    ids=["paraphrases are not MNLI", "a row is not a header"],
)
def test_a_lookalike_is_not_guessed_at(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=f'not a known one. Its columns are "{content.split(",")[0]}"'):
        load_dataset(tmp_path / "a.csv")
