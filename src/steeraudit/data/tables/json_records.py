"""JSON and JSON Lines, in the layouts that scripts and pandas write."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from steeraudit.data import limits
from steeraudit.data.conversations import turns_in
from steeraudit.data.tables.header import HEAD_ROWS, Body, NumberedRow, RawTable
from steeraudit.data.text import normalise
from steeraudit.errors import InputError

# Comment lines and Markdown fences come along when JSON is pasted from elsewhere.
BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff\x1e]+|(?:```|//|#).*)*+")
TOO_DEEP = f"it is nested more than {limits.MAX_NESTING} deep, which is the limit. Give a flat list of rows."


def json_tables(text: str, encoding: str) -> list[RawTable]:
    """The records of one JSON document or of many in a row, and then any list of texts beside them."""
    documents = list(_documents(text))
    if len(documents) != 1:
        return [_raw_table(documents, f"JSON Lines in {encoding}", "line")]
    document = documents[0][1]
    if classes := _classes(document):
        rows = [(number, dict(zip(classes, row, strict=True))) for number, row in enumerate(document["data"], 1)]
        return [replace(_raw_table(rows, f"JSON in {encoding}", "record"), classes=classes)]
    records, key = _unwrap(document), ""
    lists = [records]
    if isinstance(document, dict) and (key := next((key for key in document if document[key] is records), "")):
        beside = {name: value for name, value in document.items() if isinstance(value, list) and name != key}
        lists += [[{name: entry} for entry in value] for name, value in beside.items() if value]
    first, *others = (_raw_table(list(enumerate(each, 1)), f"JSON in {encoding}", "record") for each in lists)
    return [replace(first, key=key), *others]


def _classes(document: Any) -> tuple[str, ...]:
    """jukofyork/control-vectors lists `classes`, and rows of `data` with a text for each."""
    classes, rows = (document.get("classes"), document.get("data")) if isinstance(document, dict) else (None, None)
    if not isinstance(classes, list) or not isinstance(rows, list):
        return ()
    return tuple(map(str, classes)) if all(isinstance(row, list) and len(row) == len(classes) for row in rows) else ()


def _raw_table(records: list[tuple[int, Any]], description: str, unit: str) -> RawTable:
    limits.refuse_over(len(records), limits.MAX_ROWS, "rows")
    records = [(number, record) for number, record in records if record is not None]
    if records and all(isinstance(record, list) and turns_in(record) for _, record in records):
        records = [(number, {"messages": record}) for number, record in records]
    keyed = any(isinstance(record, dict) for _, record in records)
    rows = _keyed_rows(records, unit) if keyed else [(n, r if isinstance(r, list) else [r]) for n, r in records]
    return RawTable(rows[:HEAD_ROWS], lambda: Body(description, rows), unit, keyed)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    # Numbers stay as written: a long id keeps its digits, and 1.10 is not 1.1.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
    line, start, end, count = 1, 0, 0, 0
    while (gap := BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            document, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise InputError(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            begun = f", in the record that begins on line {line}" if count and error.lineno != line else ""
            raise InputError(
                f"line {error.lineno}, column {error.colno} is not valid JSON{begun} ({error.msg}). "
                "Correct it, or export the file again."
            ) from None
        if text.count("[", start, end) + text.count("{", start, end) > limits.MAX_NESTING:
            _refuse_deep(document)
        count += 1
        limits.refuse_over(count, limits.MAX_ROWS, "rows")
        yield line, document


def _refuse_deep(document: Any) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limits.MAX_NESTING):
        inside = (part.values() if isinstance(part, dict) else part for part in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
    if level:
        raise InputError(TOO_DEEP)


def _unwrap(document: Any) -> list[Any]:
    """The records in a list, in an object that wraps one, or in an object of columns or of rows."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    values = list(document.values())
    lists = [key for key, value in document.items() if value and isinstance(value, list)]
    tables = [key for key in lists if isinstance(document[key][0], dict)]
    if len(tables) > 1:
        raise InputError(f"it holds several lists of records ({', '.join(tables[:5])}). Save one by itself.")
    if tables:
        return document[tables[0]]
    if len(lists) == len(values):
        return [dict(zip(document, row, strict=True)) for row in zip_longest(*values)]
    if all(isinstance(value, dict) for value in values):
        if not all(key.isdecimal() for value in values for key in value):
            return values
        by_index: dict[str, dict[str, object]] = {}
        for name, column in document.items():
            for index, value in column.items():
                by_index.setdefault(index, {})[name] = value
        return list(by_index.values())
    return [document]


def _keyed_rows(records: Sequence[tuple[int, Any]], unit: str) -> list[NumberedRow]:
    header: dict[str, int] = {}
    position: dict[str, int] = {}  # records may differ in how they capitalise a key
    rows: list[NumberedRow] = []
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{unit} {number} is not an object like the others. Correct or remove it.")
        if not record.keys() <= position.keys():
            for key in record:
                position.setdefault(key, header.setdefault(normalise(key), len(header)))
            limits.refuse_over(len(header), limits.MAX_COLUMNS, "columns")
        cells: list[object] = [None] * len(header)
        for key, value in record.items():
            if cells[position[key]] is None:
                cells[position[key]] = value
        rows.append((number, cells))
        limits.refuse_over(len(rows) * len(header), limits.MAX_CELLS, "cells")
    return [(0, list(header)), *rows]
