"""A file as people really save it gives the clean file's result."""

import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steeraudit import InputError
from steeraudit.data import load_dataset, read_prompts, read_table

HEADER = ["text", "label", "group"]
ROWS = [
    ['The café’s "soup", sadly, was cold; very.', "negative", 1000],
    ["Two lines\nof {text} and {{ jinja }}", "positive", 1000],
    ["NA", "negative", 2],
    ['"Bravo" we said', "positive", 2],
    ["Dull", "negative", 3],
    ["Fun", "positive", 3],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FRAME = pd.DataFrame(RECORDS)


def delimited(rows=(HEADER, *ROWS), encoding="utf-8", **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue().encode(encoding)


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


SHOUTED = [[" TEXT", "Label ", " Group "], *([f" {t} ", f" {a.upper()} ", f"{g}.0"] for t, a, g in ROWS)]
TITLED = [["Reviews, 2nd batch"], [], ["", "", ""], HEADER, *ROWS[:2], [], ["", "", ""], *ROWS[2:], []]
RESAVED = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(delimiter=";"),
    "bars.csv": delimited(delimiter="|"),
    "tabs.csv": delimited(delimiter="\t"),
    "all-quoted.tsv": delimited(delimiter="\t", quoting=csv.QUOTE_ALL),
    "spaced-quotes.csv": delimited(quoting=csv.QUOTE_ALL).replace(b'","', b'" , "'),
    "declared.csv": b"sep=;\n" + delimited(delimiter=";"),
    "bom.csv": delimited(encoding="utf-8-sig"),
    "utf16.txt": delimited(encoding="utf-16", delimiter="\t"),
    "utf16-no-bom.csv": delimited(encoding="utf-16-be"),
    "utf32.csv": delimited(encoding="utf-32"),
    "windows.csv": delimited(encoding="cp1252").replace(b"\n", b"\r\n"),
    "old-mac.csv": delimited().replace(b"\n", b"\r"),
    "no-break-spaces.csv": delimited().replace(b" ", "\xa0".encode()),
    "thousands.csv": delimited().replace(b"1000", b'"1,000"'),
    "exponent.csv": delimited().replace(b"1000", b"1.00E+03"),
    "title.csv": delimited(TITLED),
    "no-header.csv": delimited(ROWS),
    "shouted.csv": delimited(SHOUTED),
    "reordered.csv": delimited([row[::-1] for row in (HEADER, *ROWS[::-1])]),
    "concatenated.csv": delimited([HEADER, *ROWS[:3]]) + delimited([HEADER, *ROWS[3:]], "utf-8-sig"),
    "index.csv": FRAME.to_csv().encode(),
    "packed.csv.gz": gzip.compress(delimited()),
    "list.json": json.dumps(RECORDS, indent=1).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 2, "data": RECORDS}).encode(),
    "fenced.json": b"```json\n" + json.dumps(RECORDS).encode() + b"\n```\n",
    "lists.json": json.dumps(FRAME.to_dict("list")).encode(),
    **{f"{o}.json": FRAME.to_json(orient=o).encode() for o in ("columns", "index", "split", "values")},
    "lines.jsonl": lines(RECORDS).replace(b"\n", b"\r\n\r\n"),
    "misnamed.txt": lines(RECORDS),
    "shouted.jsonl": lines([RECORDS[0], *(dict(zip(SHOUTED[0], r, strict=True)) for r in SHOUTED[2:])]),
    "plain.parquet": FRAME.to_parquet(),
    "shouted.parquet": pd.DataFrame(SHOUTED[1:], columns=SHOUTED[0]).to_parquet(),
    "second-sheet.xlsx": workbook([["Notes"], ["none"]], TITLED),
    "shouted.xlsx": workbook(SHOUTED),
    "no-header.xlsx": workbook(ROWS),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def texts(path):
    return [row.cells["text"] for row in read_table(path, ["text", "label"]).rows]


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_file_gives_the_clean_result(save, name):
    dataset = load_dataset(save(RESAVED[name], name), task="sentiment")
    read = {(item.text, item.label, item.group) for item in dataset.items}
    assert read == {(f"Text: {text}", label, str(group)) for text, label, group in ROWS}
    assert dataset.digest == load_dataset(FRAME, task="sentiment").digest


@pytest.mark.parametrize("rows", [ROWS, [HEADER, *ROWS], TITLED], ids=["bare", "header", "title"])
@pytest.mark.parametrize("separator", ",;\t")
def test_columns_by_number(save, rows, separator):
    dataset = load_dataset(save(delimited(rows, delimiter=separator)), text="1", label="2", group="3")
    assert dataset.items == load_dataset(FRAME, text="text", label="label", group="group").items


@pytest.mark.parametrize(
    "cells",
    [
        ['"Stop" he said', "plain"],
        ['"opens here', "between", 'closes here"'],
        ['"a whole quotation"', "plain", "more"],
        ['a 5" nail', '"Yes, a whole quotation"'],
    ],
)
def test_bare_quotes_in_tsv_are_text(save, cells):
    assert texts(save("text\tlabel\n" + "".join(f"{cell}\tx\n" for cell in cells))) == cells


CZECH = (
    "Tenhle film byl příliš dlouhý a nudný, takže už ho nechceme vidět. Příště půjdeme raději do divadla, které je "
    "přímo na náměstí. Představení tam začíná v šest a vstupné není vysoké. Případné změny oznámí při prodeji lístků"
)


@pytest.mark.parametrize(
    ("encoding", "sentence"),
    [
        ("cp1251", "Этот фильм оказался очень скучным и слишком длинным для нас"),
        ("cp932", "この映画はとても退屈で、私たちには長すぎました。もう見たくありません"),
        ("cp1252", "Déjà vu – “très” naïve"),
        ("cp1252", "It costs £5"),
        ("cp1250", CZECH),
        ("koi8-r", "Этот фильм оказался очень скучным и слишком длинным для нас"),
        ("shift_jis", "この映画は退屈でした"),
        ("gbk", "这部电影非常无聊而且太长了我们不想再看"),
    ],
)
def test_a_code_page_is_guessed_with_a_warning(save, encoding, sentence):
    cells = [sentence] * 5
    path = save(delimited([HEADER[:2], *([cell, "x"] for cell in cells)], encoding))
    table = read_table(path, ["text"])
    assert [row.cells["text"] for row in table.rows] == cells
    assert "not UTF-8 and was read as" in table.warnings[0]


@pytest.mark.parametrize("words", ["naïve", "perché è così"])
def test_a_code_page_that_is_in_doubt_is_not_guessed(save, words):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_prompts(save(words.encode("cp1252"), "a.txt"))


def test_utf_8_is_known_by_a_letter_at_the_end_of_a_long_file(save):
    assert texts(save("text,label\n" + "The train came right on time,x\n" * 9000 + "café,x"))[-1] == "café"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", "words,label\nx,y\n", 'no column "text". Line 1 has "words", "label"'),
        ("a.csv", "text,text,label\nx,y,z\n", 'two columns are named "text"'),
        ("a.csv", 'text,label\n"a, b",x\n"open,y\nc,z\n', "line 3 opens a quotation mark"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": }\n', "line 2, column 10 is not valid JSON"),
        ("a.json", '[{"text": "a", "label": "b"}, 7]', "record 2 is not an object"),
        ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several lists of records"),
        ("a.xlsx", workbook(ROWS)[:500], "not a readable xlsx file"),
        ("a.parquet", FRAME.to_parquet()[:-9], "not a readable Parquet file"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "old or password-protected Excel"),
        ("a.png", b"\x89PNG\r\n\x1a\n\x00\x00\x00\x01", "not a text file"),
        ("a.csv.gz", gzip.compress(delimited())[:30], "damaged gzip"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_unreadable_file_is_named_with_the_cause(save, name, content, message):
    with pytest.raises(InputError, match=f"Cannot read .*{name}: .*{message}"):
        texts(save(content, name))


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_guessed_encoding_of_prompts_is_reported(save, caplog, name):
    read_prompts(save("prompt\nIs the café’s soup good?\n".encode("cp1252"), name))
    assert f"{name}: The file is not UTF-8" in caplog.text


def test_rows_swallowed_by_a_stray_quote_are_reported(save):
    rows = [f"Review {n},{'bad' if n % 2 else 'good'}" for n in range(20)]
    rows[3], rows[9] = '"Fine so far,bad', 'A nail of 5",bad'
    (warning,) = read_table(save("\n".join(["text,label", *rows])), ["text", "label"]).warnings
    assert "opens on line 5 makes one cell of 7 lines" in warning
    letter = delimited([HEADER[:2], ["Dear Ann,\nwell, it was good\nyours, Bo", "good"], ["Dull", "good"]])
    assert not read_table(save(letter), ["text", "label"]).warnings


def test_an_ambiguous_separator_is_not_guessed(save):
    with pytest.raises(InputError, match="more than one separator"):
        load_dataset(save("a,b;x\nc,d;y\n"), text="1", label="2")


def test_a_second_sheet_with_the_same_columns_is_reported(save):
    table = read_table(save(workbook([HEADER, *ROWS], [HEADER, ROWS[0]]), "a.xlsx"), HEADER)
    assert len(table.rows) == len(ROWS)
    assert "Only the sheet" in table.warnings[0]


def test_rows_keep_the_line_on_which_they_start(save):
    assert [row.number for row in read_table(save(delimited(TITLED)), ["text"]).rows] == [
        5,
        6,
        10,
        11,
        12,
        13,
    ]


def test_numbered_classes_of_hub_parquet_get_their_names(tmp_path):
    features = {"info": {"features": {"label": {"names": ["neg", "pos"]}}}}
    table = pa.table({"text": ["bad", "good"], "label": [0, 1]}, metadata={"huggingface": json.dumps(features)})
    pq.write_table(table, tmp_path / "a.parquet")
    items = load_dataset(tmp_path / "a.parquet", task="sentiment").items
    assert {item.text: item.label for item in items} == {"Text: bad": "negative", "Text: good": "positive"}


def test_a_dataframe_may_have_gaps_and_a_named_index():
    frame = FRAME.astype({"group": "Int64", "label": "category"}).set_index("text")
    frame.loc["Fun", "group"] = pd.NA
    dataset = load_dataset(frame, task="sentiment")
    assert len(dataset.items) == 5
    assert [(kind.reason, kind.where) for kind in dataset.reading.skipped] == [("with no group", "row 6")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Why, then?\r\n\r\nHow?\r\nHow?".encode("utf-16")),
        ("a.json", '[{"question": "Why, then?"}, {"question": "How?"}]'),
        ("a.json", '["Why, then?", "How?"]'),
        ("a.csv", 'id,Prompt\n1,"Why, then?"\n2,How?\n'),
        ("a.csv", "question\nWhy, then?\nHow?\n"),
    ],
)
def test_open_prompts(save, name, content):
    assert read_prompts(save(content, name)) == ("Why, then?", "How?")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n \n", "has no prompts"),
        ("a.csv", "id,words\n1,x\n", "no column that is known"),
        ("a.csv", "id,prompt\n1,Why, then?\n2,How?\n", "too many cells"),
    ],
)
def test_bad_open_prompts(save, name, content, message):
    with pytest.raises(InputError, match=message):
        read_prompts(save(content, name))
