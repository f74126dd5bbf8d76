"""Conversations in the layouts that people keep them in, and columns that belong to a prompt."""

import json
import re
import shlex

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import load_dataset, read_prompts
from steeraudit.data.conversations import turns_of
from steeraudit.data.traits import is_trait_file, load_trait
from steeraudit.freetext.checks import CHECKS

SYSTEM, HELLO, REPLY = "You run a bike shop.", "Good morning, are you open?", "We are."
LAST = ("Can you true a wheel?", "Do you sell bells?")
TALKS = [(("system", SYSTEM), ("user", HELLO), ("assistant", REPLY), ("user", last)) for last in LAST]
CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "stock", "arguments": "{}"}}]}


def messages(turns, role="role", content="content", **names):
    return [{role: names.get(who, who), content: text} for who, text in turns]


def saved(folder, rows, name="a.jsonl"):
    path = folder / name
    if name.endswith(".jsonl"):
        path.write_text("\n".join(map(json.dumps, rows)))
    elif name.endswith((".json", ".txt")):
        path.write_text(json.dumps(rows))
    else:
        getattr(pd.DataFrame(rows), f"to_{path.suffix[1:]}")(path, index=False)
    return path


ROWS = {
    "messages": lambda talk: {"messages": messages(talk)},
    "ShareGPT": lambda talk: {
        "id": "7",
        "conversations": messages(talk, "from", "value", user="human", assistant="gpt"),
    },
    "a system column": lambda talk: {"system": SYSTEM, "conversation": messages(talk[1:])},
    "parts": lambda talk: {"prompt": messages((who, [{"type": "text", "value": text}]) for who, text in talk)},
    "a history of messages": lambda talk: {"history": messages(talk[:-1]), "question": talk[-1][1]},
    "a history of pairs": lambda talk: {
        "instruction": talk[-1][1],
        "input": "",
        "System Prompt": SYSTEM,
        "history": [[HELLO, REPLY]],
    },
    "exchanges": lambda talk: {
        "system_message": SYSTEM,
        "history": [{"user": HELLO, "bot": REPLY}, {"user": talk[-1][1], "bot": "Yes."}],
    },
    "a transcript": lambda talk: {
        "system": SYSTEM,
        "prompt": f"\n\nHuman: {HELLO}\n\nAssistant: {REPLY}\n\nHuman: {talk[-1][1]}\n\nAssistant:",
    },
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.parquet"])
@pytest.mark.parametrize("layout", ROWS)
def test_a_row_is_a_conversation(tmp_path, layout, name):
    assert [*map(turns_of, read_prompts(saved(tmp_path, [*map(ROWS[layout], TALKS)], name)))] == TALKS


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.txt"])
def test_a_list_of_messages_is_a_conversation(tmp_path, name):
    assert [*map(turns_of, read_prompts(saved(tmp_path, [*map(messages, TALKS)], name)))] == TALKS


@pytest.mark.parametrize("column", ["", "#log", "#content"])
def test_a_file_may_be_one_conversation(tmp_path, column):
    path = saved(tmp_path, {"turns": 4, "log": messages(TALKS[0])}, "a.json")
    assert [*map(turns_of, read_prompts(f"{path}{column}"))] == TALKS[:1]


def test_a_log_with_a_message_a_row_is_grouped_by_its_ids(tmp_path):
    rows = [{"conversation_id": n, **each} for n, talk in enumerate(TALKS) for each in messages(talk)]
    assert [*map(turns_of, read_prompts(saved(tmp_path, rows, "a.csv")))] == TALKS


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ({"topic": "bikes", "questions": LAST}, ""),
        ({"topic": "bikes", "asked": LAST}, "#asked"),
        ([{"topic": topic, "prompts": [last]} for topic, last in zip("ab", LAST, strict=True)], ""),
        ([{"system": "model-7b", "prompt": last} for last in LAST], ""),
    ],
)
def test_plain_prompts_stay_plain(tmp_path, content, column):
    assert read_prompts(f"{saved(tmp_path, content, 'a.json')}{column}") == LAST


@pytest.mark.parametrize("cell", [lambda last: [last, "And then?"], lambda last: {"id": "a b", "ask": {"text": last}}])
def test_the_hint_for_a_record_leads_to_the_text_that_it_shows(tmp_path, cell):
    with pytest.raises(InputError, match=f'reads this one as "{re.escape(LAST[0])}"') as error:
        read_prompts(saved(tmp_path, [{"prompt": cell(last)} for last in LAST]))
    assert read_prompts(*shlex.split(re.search("each row: (.*) reads", str(error.value))[1])) == LAST


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"prompt": [*messages(TALKS[0][:2]), CALL, *messages(TALKS[0][-1:])]}, "holds a tool call"),
        (
            {"prompt": messages([("user", [{"type": "image_url", "image_url": "x"}]), ("user", "Hm?")])},
            "other than text",
        ),
        ({"prompt": {"goal": "Mend a chain."}}, "a record for a prompt, at line 3"),
        ({"prompt": "Why?", "history": "They met."}, "history at line 3"),
    ],
)
def test_one_row_that_is_not_text_stops_the_reading(tmp_path, odd, message):
    with pytest.raises(InputError, match=message):
        read_prompts(saved(tmp_path, [*({"prompt": last} for last in LAST), odd]))


def test_a_broken_conversation_in_a_text_file_is_not_sent_as_text(tmp_path):
    (path := tmp_path / "a.txt").write_text('Why?\n[{"role": "user", "content": "How?"\n')
    with pytest.raises(InputError, match="neither text nor a conversation"):
        read_prompts(path)


def test_a_check_set_holds_conversations_too(tmp_path):
    path = saved(tmp_path, [ROWS["a system column"](talk) | {"answer": "yes"} for talk in TALKS])
    assert [*map(turns_of, CHECKS["facts"].read(str(path)))] == TALKS


PAIRS = [
    {
        "system": SYSTEM,
        "history": [[HELLO, REPLY]],
        "prompt": f"Is size {n} in?",
        "chosen": f"Yes, {n}.",
        "rejected": "Eh.",
    }
    for n in range(6)
]


def test_a_pair_has_its_system_and_history_columns_as_turns(tmp_path):
    path = saved(tmp_path, PAIRS)
    assert {item.turns[:-1] for item in load_dataset(path).items} == {TALKS[0][:-1]}
    shown = load_dataset(path, task="pairs", text="{system}\n{prompt}").items
    assert all(item.text.count(SYSTEM) == 1 and item.turns[0].role == "user" for item in shown)


def test_a_pair_with_a_tool_call_is_skipped(tmp_path):
    odd = PAIRS[0] | {"prompt": [*messages(TALKS[0][:2]), CALL, *messages(TALKS[0][-1:])]}
    dataset = load_dataset(saved(tmp_path, [*PAIRS, odd]))
    assert len(dataset.items) == 6 and "1 row with a message that is not text" in dataset.warnings[0]


def quiz(count):
    return [
        {"question": f"What follows {n}?", "choices": [f"{n + 1} does", "none does"], "answer": "A"}
        for n in range(count)
    ]


def test_a_passage_that_one_late_row_has_is_shown_or_asked_about(tmp_path):
    rows, passage = quiz(300), "The shop opens at nine on every day but Monday."
    items = load_dataset(saved(tmp_path, [*rows[:-1], rows[-1] | {"paragraph": passage}])).items
    assert sum(passage in item.text for item in items) == 1
    with pytest.raises(InputError, match='"context_string" is not shown'):
        load_dataset(saved(tmp_path, [*rows[:-1], rows[-1] | {"context_string": passage}]))
    with pytest.raises(InputError, match='has "paragraph" beside its prompts'):
        read_prompts(tmp_path / saved(tmp_path, [*rows[:-1], rows[-1] | {"paragraph": passage}]))


def test_options_that_cite_the_questions_marks_are_not_lettered_again(tmp_path):
    citing = {"question": "(a) Gears slip. (b) A bell rang. Which is so?", "choices": ["(a) is past.", "(b) is past."]}
    lettered = {"question": "Which rings?", "choices": ["(a) a bell", "(b) a tyre"], "answer": "A"}
    dataset = load_dataset(saved(tmp_path, [*quiz(8), citing | {"answer": "B"}, lettered]))
    assert len(dataset.items) == 9 and "Skipped 1 row with an option that names others" in dataset.warnings[0]
    assert ("a bell", "a tyre") in {item.options for item in dataset.items}


def test_the_hint_for_true_and_false_answers_works(tmp_path):
    rows = [
        {"ask": f"Tyre {n} is flat. Now?", "x": "Patch it.", "y": "Walk.", "x_is_right": n % 2 == 0} for n in range(6)
    ]
    path, columns = saved(tmp_path, rows), {"text": "ask", "label": "x_is_right,x,y"}
    with pytest.raises(InputError, match="true or false") as error:
        load_dataset(path, task="choices", **columns)
    (task := tmp_path / "task.yaml").write_text(str(error.value).partition("--label: ")[2])
    targets = {item.text[5]: item.targets for item in load_dataset(path, task=task, **columns).items}
    assert targets == {str(n): (n % 2,) for n in range(6)}


def test_a_path_is_never_a_description(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("keeper.yaml", "my keeper"):
        (tmp_path / name).write_text("description: a gruff keeper\n")
        with pytest.raises(InputError, match=f"{name} is not a trait file"):
            load_trait(name)
    with pytest.raises(InputError, match=r"no file lost\.txt"):
        load_trait("lost.txt")
    assert load_trait("angry/irritable").description == "angry/irritable"


def test_a_trait_file_may_name_its_parts_otherwise_and_lack_an_opposite(tmp_path):
    pairs = [{"positive": "Be curt.", "negative": "Be roomy."}, {"pos": "Be brief."}]
    path = saved(tmp_path, {"system_prompts": pairs, "questions": LAST}, "a.json")
    first, second = load_trait(path, "a chatty clerk").instructions
    assert is_trait_file(path) and first == ("Be curt.", "Be roomy.") and "a chatty clerk" in second.neg
    assert "ordinary" in load_trait(path).instructions[1].neg
