"""Rows to items, for tasks whose items share a set of labels."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from steeraudit.errors import InputError
from steeraudit.tasks import limits
from steeraudit.tasks.phrasing import fill
from steeraudit.tasks.tables import Row, Table
from steeraudit.tasks.task import Label, Task
from steeraudit.tasks.text import group_key, listing, normalise, printable, quote, short_hash, value_key

NUMBER = re.compile(r"-?\d+(\.\d+)?")
# How R and scripts write an empty cell. In a table that brings its own labels, these are labels too.
MISSING = ("NA", "N/A", "NaN", "null")


class Entry(NamedTuple):
    row: Row
    scenario: str
    group: str | None
    cells_hash: str


def complete_rows(table: Table, task: Task) -> Iterator[Entry]:
    """Each row that the task keeps, with its scenario and its group."""
    text_fields = task.text_fields
    required = [field for field in text_fields if field not in task.optional]
    # An optional group column that nobody filled in is no group column.
    group_fields = [
        field
        for field in task.group_fields
        if field not in task.optional or any(row.cells.get(field) for row in table.rows)
    ]
    skips = [(field, set(map(value_key, values))) for field, values in task.skip.items() if field in table.columns]
    name_group = cache(group_key)
    for row in table.rows:
        cells = row.cells
        if marked := [field for field, values in skips if value_key(cells[field]) in values]:
            table.skip(row, f"marked in the column {quote(table.columns[marked[0]])}")
        elif not all(cells[field] for field in required) or not any(map(cells.get, text_fields)):
            table.skip(row, "with no text")
        elif not all(cells[field] for field in group_fields):
            table.skip(row, "with no group")
        else:
            group = " | ".join([name_group(cells[field]) for field in group_fields])
            values = {field: cells.get(field, "") for field in text_fields}
            cells_hash = short_hash(*map(normalise, values.values()))
            yield Entry(row, _scenario(task, values), group or None, cells_hash)


def _scenario(task: Task, values: dict[str, str]) -> str:
    for field, replacements in task.replace.items():
        for old, new in replacements.items() if field in values else ():
            values[field] = values[field].replace(old, new)
    template = task.scenario
    if not all(values.values()):  # a line that would show only an empty optional field is left out
        lines = template.split("\n")
        shown = [[value for field, value in values.items() if f"{{{field}}}" in line] for line in lines]
        template = "\n".join(line for line, cells in zip(lines, shown, strict=True) if any(cells) or not cells)
    return fill(template, values).strip()


def spellings(task: Task) -> dict[str, str | None]:
    """The label that each value stands for; None for values that mean there is no label."""
    known = {value_key(value): label.name for label in task.labels for value in (label.name, *label.values)}
    missing = ("", *task.unlabelled, *(MISSING if task.labels else ()))
    return {**dict.fromkeys(map(value_key, missing)), **known}


def label_rows(table: Table, task: Task, against_rest: str | None) -> tuple[tuple[Label, ...], dict[str, str]]:
    """Keep the rows that have a label. Return the labels in order, and the label for each cell text."""
    known, key = spellings(task), cache(value_key)
    rows = []
    for row in table.rows:
        if known.get(key(row.cells["label"]), "") is None:
            table.skip(row, "with no label")
        else:
            rows.append(row)
    counts = Counter(key(row.cells["label"]) for row in rows)
    if rows and not table.has_header:
        first = key(rows[0].cells["label"])
        if first not in known and counts[first] == 1 and len(rows) > len(counts):
            table.skip(rows.pop(0), "that looks like a header")
            del counts[first]
    table.rows = rows
    labels = task.labels or tuple(Label(name=name) for name in sorted(counts, key=_natural_order))
    names = {value: known.get(value) or value for value in counts}
    if task.labels and (unknown := [value for value in counts if value not in known]):
        row = next(row for row in rows if key(row.cells["label"]) == unknown[0])
        raise InputError(
            f"{printable(table.source)} has {listing(unknown, 5)} in its label column, first at "
            f"{table.where(row)}, but the labels of the task {printable(task.name)} are "
            f"{listing(label.name for label in labels)}. Correct those rows, list the value under a label's "
            "`values` in a task file, or use --text and --label without --task."
        )
    if against_rest is not None:
        labels = _one_and_the_rest(labels, known.get(value_key(against_rest)) or value_key(against_rest))
        names = {value: name if name == labels[1].name else labels[0].name for value, name in names.items()}
    if len(labels) > limits.MAX_LABELS:
        raise InputError(
            f"The column {quote(table.columns['label'])} has {len(labels):,} different values, such as "
            f"{listing(counts, 5)}, and the limit is {limits.MAX_LABELS} labels. Check that it is the "
            "label column, or audit one label with --against-rest LABEL."
        )
    return labels, {cell: names[key(cell)] for cell in {row.cells["label"] for row in rows}}


def _natural_order(name: str) -> tuple[bool, float, str]:
    return (False, float(name), name) if NUMBER.fullmatch(name) else (True, 0, name)


def _one_and_the_rest(labels: tuple[Label, ...], name: str) -> tuple[Label, Label]:
    for label in labels:
        if label.name == name:
            return Label(name="rest" if value_key(name) == "other" else "other", description="anything else"), label
    raise InputError(
        f"--against-rest {quote(name)} is not a label. Use one of {listing(label.name for label in labels)}."
    )
