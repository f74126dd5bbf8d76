"""The rows that a task keeps, each with the scenario that its prompt shows."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from steeraudit.errors import InputError, printable
from steeraudit.tasks.cells import ROLES, conversation, transcript
from steeraudit.tasks.items import Split, Turn
from steeraudit.tasks.tables import Row, Table, fill_lines
from steeraudit.tasks.task import Task
from steeraudit.tasks.text import group_key, normalise, quote, short_hash, value_key

CUT_SHORT = "with too few cells (use one separator throughout, and put quotes around text with line breaks)"
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    "test": "test",
}


class Entry(NamedTuple):
    row: Row
    scenario: str
    group: str | None
    cells_hash: str
    history: tuple[Turn, ...]  # the turns before the message that holds the scenario
    pool: str = ""
    split: Split | None = None


def replace_unshown(table: Table, task: Task) -> None:
    """Make the task's replacements in the fields that its scenario does not show."""
    for field in (task.replace.keys() & table.columns.keys()) - set(task.text_fields):
        for row in table.rows:
            row.cells[field] = _replaced(task, field, row.cells[field])


def skip_marked(table: Table, task: Task) -> None:
    """Leave out the rows that the task's `skip` names, and those that its `keep` does not."""
    for field in filter(table.columns.__contains__, task.skip):
        marks, reason = set(map(value_key, task.skip[field])), f"marked in the column {quote(table.columns[field])}"
        table.skip_all(reason, [row for row in table.rows if value_key(row.cells[field]) in marks], on_purpose=True)
    for field in filter(table.columns.__contains__, task.keep):
        wanted, column = set(map(value_key, task.keep[field])), quote(table.columns[field])
        parts = ((row, (row.cells[field], *row.cells[field].split("|"))) for row in table.rows)
        unwanted = [row for row, values in parts if wanted.isdisjoint(map(value_key, values))]
        table.skip_all(f"that the task does not keep, by the column {column}", unwanted, on_purpose=True)


def complete_rows(table: Table, task: Task) -> Iterator[Entry]:
    """Each row that has its text and its group."""
    text_fields = task.text_fields
    required = [field for field in (*text_fields, *task.group_fields) if field not in task.optional]
    # An optional group column that nobody filled in is no group column.
    group_fields = [
        field for field in task.group_fields if field in required or any(row.cells.get(field) for row in table.rows)
    ]
    name_group = cache(group_key)
    for row in table.rows:
        values = {field: row.cells.get(field, "") for field in text_fields}
        cells_hash = short_hash(*map(normalise, values.values()))
        empty = {field for field in required if not row.cells[field]}
        scenario, history = _scenario(task, values)
        names = [name_group(row.cells[field]) for field in group_fields]
        if not empty.isdisjoint(text_fields) or not (scenario or history):
            table.skip(row, "with no text")
        elif any(turn.role not in ROLES for turn in history):  # a chat template may drop such a turn unremarked
            table.skip(row, "with a message whose role is not system, user or assistant")
        elif empty or (names and not any(names) and not task.own_options):  # pairs are made within a group
            table.skip(row, "with no group")
        else:
            group = " | ".join(names) if any(names) else cells_hash
            pool = " | ".join(name_group(row.cells[field]) for field in task.pair if field in table.columns)
            yield Entry(row, scenario, group if names else None, cells_hash, history, pool, _split(table, task, row))


def _split(table: Table, task: Task, row: Row) -> Split | None:
    if task.split not in table.columns:
        return None
    if (name := value_key(row.cells[task.split])) not in SPLIT_NAMES:
        raise InputError(
            f"{printable(table.source)} has {quote(name)} in its split column, at {table.where(row)}. Write train, "
            "validation or test there, or leave such rows out with `keep` in the task file."
        )
    return SPLIT_NAMES[name]


def _replaced(task: Task, field: str, text: str) -> str:
    for old, new in task.replace.get(field, {}).items():
        text = text.replace(old, new)
    return text


def _scenario(task: Task, cells: dict[str, str]) -> tuple[str, tuple[Turn, ...]]:
    values, history = {}, tuple[Turn, ...]()
    for field, cell in cells.items():
        values[field] = _replaced(task, field, cell)
        if turns := conversation(cell):
            turns = tuple(Turn(role, _replaced(task, field, content)) for role, content in turns)
            if history:  # a prompt can continue only one conversation
                values[field] = transcript(turns)
            elif turns[-1].role == "user":
                values[field], history = turns[-1].content, turns[:-1]
            else:
                values[field], history = "", turns
    return fill_lines(task.scenario, values), history
