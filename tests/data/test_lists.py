"""Prompt files and word lists, as people, Windows and spreadsheets save them."""

import json
import re
import shlex

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import read_prompts, read_words
from steeraudit.freetext.scorers.words import Words

PROMPTS = ("Why, then?", 'Say "hi"\nand wave.', "How do kites fly?")
SIMPLE = ("Why, then?", "Name a fish.", "How do kites fly?")
COLUMN = pd.DataFrame({"prompt": PROMPTS})


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), newline="")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "content", "prompts"),
    [
        ("a.csv", COLUMN.to_csv(index=False, lineterminator="\r\n"), PROMPTS),
        ("a.csv", COLUMN.to_csv(index=False, header=False), PROMPTS),
        ("a.csv", COLUMN.to_csv(), PROMPTS),
        ("a.txt", COLUMN.to_csv(index=False, sep="\t"), PROMPTS),
        ("a.txt", COLUMN.to_csv(index=False, header=False), PROMPTS),
        ("a.txt", COLUMN.to_csv(sep="\t"), PROMPTS),
        ("a.txt", list(PROMPTS), PROMPTS),
        ("a.txt", "My list\n" + "".join(f"{n}. {p}\n" for n, p in enumerate(SIMPLE, 1)), SIMPLE),
        ("a.md", "# Ideas\n\n" + "".join(f"- {p}\n" for p in SIMPLE), SIMPLE),
        ("a.txt", '"Stop" is a verb?\n2. Why?\n"Go"', ('"Stop" is a verb?', "2. Why?", '"Go"')),
        ("a.json", [{"turns": [p, "Hm?"]} for p in SIMPLE], tuple(f"User: {p}\nUser: Hm?" for p in SIMPLE)),
        ("a.json", [{"turns": [{"content": p}]} for p in PROMPTS], PROMPTS),
        ("a.json", [{"instruction": p, "category": None} for p in PROMPTS], PROMPTS),
        ("a.json", [{"instruction": "Add.", "input": n, "text": "x"} for n in ("", "1 2")], ("Add.", "Add.\n1 2")),
        ("a#1.txt", "\n".join(SIMPLE), SIMPLE),
    ],
)
def test_prompts(save, name, content, prompts):
    assert read_prompts(save(name, content)) == prompts


@pytest.mark.parametrize(
    ("name", "content", "column", "prompts"),
    [
        ("a.csv", "id,ask\n1,Why?\n2,How?\n", "ask", ("Why?", "How?")),
        ("a.csv", "Frage\nWhy?\nHow?\n", "Frage", ("Why?", "How?")),
        ("a.txt", "1\tWhy?\n2\tHow?\n", "2", ("Why?", "How?")),
        ("a.json", [{"question": "Why?", "context": "It fell."}], "", ("It fell.\nWhy?",)),
    ],
)
def test_an_unclear_prompt_file_stops_with_a_hint_that_works(save, name, content, column, prompts):
    path = save(name, content)
    with pytest.raises(InputError, match="or a template") as error:
        read_prompts(path)
    (hint,) = shlex.split(re.search(r"template: (.*)\.$", str(error.value))[1])
    assert read_prompts(hint.replace("COLUMN", column)) == prompts


def test_a_quote_that_never_closes_in_one_column_is_not_read_as_text(save):
    with pytest.raises(InputError, match="line 2 opens a quotation mark"):
        read_prompts(save("a.csv", 'prompt\n"Why, then?\nHow?\n'))


WORDS = ["glad", "at ease", "delight*"]


@pytest.mark.parametrize(
    "content",
    [
        WORDS,
        {"words": WORDS},
        [{"term": word} for word in WORDS],
        str(WORDS),
        "- glad\n* at ease\n• delight*",
        "Happy words:\n1. glad\n2) at ease\n3.delight*",
        "'glad', “at ease”, `delight*`",
        '**glad**\n"at ease"\ndelight*',
        "\ufeffWord,,\r\nglad,,\r\n,,\r\nat ease,,\r\ndelight*,,\r\n",
        "# mine, from memory\n; and more\nglad  # common\n// rarer\nat ease\ndelight*",
        'My list\n""\nword\nglad\nat ease\ndelight*',
        "glad、at ease\uff0cdelight*",
        "| word |\n|---|\n| glad |\n| at ease |\n| delight* |",
        pd.DataFrame({"word": WORDS}).to_csv(),
    ],
)
def test_word_lists(save, content):
    assert read_words(save("a.txt", content)) == WORDS


def test_a_word_list_in_a_workbook(tmp_path):
    pd.DataFrame({"Word": WORDS}).to_excel(tmp_path / "a.xlsx")
    assert read_words(tmp_path / "a.xlsx") == WORDS


@pytest.mark.parametrize(
    "content",
    [
        "glad\t3\nsad\t-2",
        "word;weight\nglad;0,5\nsad;-0,5",
        "glad 3\nsad -2",
        "glad: 3\nsad: 2",
        {"glad": 3, "sad": -2},
        {"glad": 3},
        [["glad", 3], ["sad", -2]],
        {"positive": ["glad"], "negative": ["sad"]},
        "word,mood\nglad,up\nsad,down",
        "glad,up\nsad,down\nmerry,up",
        "Up:\nglad\nDown:\nsad",
        "Up: glad, merry\nDown: sad",
        "Happy words\nglad\nmerry",
        "glad merry happy cheerful jolly sunny bright",
        '"at\nease"\nglad',
        r"\bglad\b",
    ],
)
def test_a_list_that_would_count_the_wrong_words_is_refused(save, content):
    with pytest.raises(InputError, match="Keep only the words to count"):
        read_words(save("a.txt", content))


@pytest.mark.parametrize(("content", "column"), [("n,word\n3,glad\n1,merry", "word"), ("glad\t3\nmerry\t1", "1")])
def test_a_column_of_words_can_be_named(save, content, column):
    assert read_words(f"{save('a.txt', content)}#{column}") == ["glad", "merry"]


def test_curly_apostrophes_and_emphasis_do_not_hide_an_entry(save):
    words = Words(str(save("a.txt", 'I can\'t\nwon\u2019t\n"sorry, but"')), None, None)
    replies = ["I can\u2019t.", "I **can't**, and _won't_.", "Sorry, but no.", "Naomi can't", "Naomi can't, I can't"]
    assert words.score([("", reply) for reply in replies]) == [1, 2, 1, 0, 1]
    assert words.name == "words:a.txt"
