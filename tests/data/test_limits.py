"""Oversized input is refused, and no input ends in a traceback."""

import csv
import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steeraudit import InputError
from steeraudit.data import DEMO_DATA, describe_dataset, limits, load_dataset, load_task, read_table
from steeraudit.data.task import BUILTIN

FRAME = pd.read_csv(DEMO_DATA).head(12)
FORMATS = ["csv", "jsonl", "json", "parquet", "xlsx"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples")
    FRAME.to_csv(path / "a.csv", index=False)
    FRAME.to_json(path / "a.jsonl", orient="records", lines=True)
    FRAME.to_json(path / "a.json")
    FRAME.to_parquet(path / "a.parquet")
    FRAME.to_excel(path / "a.xlsx", index=False)
    return path


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_FILE_BYTES", 99), ("MAX_ROWS", 5), ("MAX_COLUMNS", 2), ("MAX_CELL_CHARACTERS", 9)],
)
def test_each_limit_holds_in_each_format(folder, monkeypatch, suffix, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {value} .*which is the limit"):
        load_dataset(folder / f"a.{suffix}", task="sentiment")


def test_size_is_counted_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a" * 5000))
    with pytest.raises(InputError, match="more than 1,000 bytes"):
        read_table(tmp_path / "a.gz", ["text"])


@pytest.mark.parametrize("quote", ["", '"'])
def test_long_cells_are_read_up_to_the_limit(tmp_path, quote):
    path, longest = tmp_path / "a.csv", "x" * limits.MAX_CELL_CHARACTERS
    path.write_text(f"text,label\n{quote}{longest}{quote},a\n")
    assert read_table(path, ["text", "label"]).rows[0].cells["text"] == longest
    path.write_text(f"text,label\n{quote}{longest}x{quote},a\n")
    with pytest.raises(InputError, match="line 2 has a cell of more than"):
        read_table(path, ["text", "label"])


@pytest.mark.parametrize("depth", [limits.MAX_NESTING + 1, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    (tmp_path / "a.json").write_text("[" * depth + "]" * depth)
    (tmp_path / "a.yaml").write_text("[" * depth + "]" * depth)
    with pytest.raises(InputError, match="nested more than 50 deep"):
        read_table(tmp_path / "a.json", ["text"])
    with pytest.raises(InputError, match="nested more than 50 deep"):
        load_task(tmp_path / "a.yaml")


def assert_read_or_refused(path, **options):
    try:
        dataset = load_dataset(path, **options)
    except InputError as error:
        assert str(error).isprintable()
    else:
        summary = describe_dataset(dataset, dataset.contrasts(), seed=0)
        assert summary["rows"] == summary["items"] + summary["skipped"] + summary["duplicates"]
        assert all(item.text.encode() for item in dataset.items)


def edited(content, edits):
    for place, removed, inserted in edits:
        start = place % (len(content) + 1)
        content = content[:start] + inserted + content[start + removed :]
    return content


PIECES = st.binary(max_size=3) | st.sampled_from([bytes([byte]) for byte in b'"\n\r,;\t[]{}:\\-*&'])
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 9), PIECES), max_size=4)
KEYS = ["text", "label", "group", "question", "mc1_targets", "choices", "labels", "answer_matching_behavior"]
KEYS += ["answer", "chosen", "rejected"]
WORDS = st.sampled_from(
    [
        *KEYS,
        "stem",
        "role",
        "content",
        "user",
        "['a' 'b']",
        "Human: a",
        "data",
        "columns",
        "0",
        "pos",
        "neg",
        "(B)",
        "Yes",
        "q\n(A) a\n(B) b",
        "\ud800",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=4,
)
OPTIONS = st.sampled_from(
    [
        *({"task": task} for task in ("sentiment", "behavior", "truthfulqa", "choices", "pairs", None)),
        {"text": "text", "label": "label"},
        {"text": "1", "label": "2", "group": "3"},
    ]
)


@pytest.mark.parametrize("suffix", FORMATS)
@given(edits=EDITS, numbered=st.booleans())
def test_a_damaged_file_is_read_or_refused(folder, suffix, edits, numbered):
    path = folder / f"damaged.{suffix}"
    path.write_bytes(edited((folder / f"a.{suffix}").read_bytes(), edits))
    assert_read_or_refused(path, **({"text": "1", "label": "2"} if numbered else {"task": "sentiment"}))


@given(VALUES | st.lists(st.fixed_dictionaries(dict.fromkeys(KEYS, WORDS | VALUES)), max_size=3), OPTIONS)
def test_any_json_is_read_or_refused(folder, document, options):
    (folder / "any.json").write_text(json.dumps(document))
    assert_read_or_refused(folder / "any.json", **options)


@given(st.binary(max_size=60) | st.text(max_size=60).map(str.encode), OPTIONS)
def test_any_bytes_are_read_or_refused(folder, content, options):
    (folder / "any.csv").write_bytes(content)
    assert_read_or_refused(folder / "any.csv", **options)


@given(EDITS)
def test_a_damaged_task_file_is_read_or_refused(folder, edits):
    (folder / "task.yaml").write_bytes(edited((BUILTIN / "sentiment.yaml").read_bytes(), edits))
    assert_read_or_refused(folder / "a.csv", task=folder / "task.yaml")


@given(st.lists(st.text('ab"\n,;| {}', max_size=8).map("<{}>".format), min_size=1), st.sampled_from(",;|"))
def test_what_the_csv_module_writes_is_read_back(folder, cells, separator):
    with (folder / "written.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["text", "label"], *([cell, "x"] for cell in cells)])
    assert [row.cells["text"] for row in read_table(folder / "written.csv", ["text", "label"]).rows] == cells
