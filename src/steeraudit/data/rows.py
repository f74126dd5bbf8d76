"""The rows that a task keeps, each with its label and the scenario that its prompt shows."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from steeraudit.data import limits
from steeraudit.data.conversations import ROLES, after_columns, are_system_prompts, conversation, transcript
from steeraudit.data.items import Split, Turn
from steeraudit.data.tables import Row, Table, fill_lines
from steeraudit.data.task import Label, Task
from steeraudit.data.text import counted, group_key, listing, normalise, quote, short_hash, value_key
from steeraudit.errors import InputError, printable

SYSTEM, HISTORY = "system prompt", "earlier turns"  # fields that no task names
NUMBER = re.compile(r"-?\d+(\.\d+)?")
MISSING = ("NA", "N/A", "NaN", "null")  # how R and scripts write an empty cell
PLACEHOLDERS = {"na", "n/a", "n.a.", "nan", "<na>", "-", "--", "–", "—", "?"}
TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|count|average|mean)(?: rows)?:?", re.IGNORECASE)
CUT_SHORT = "with too few cells (use one separator throughout, and put quotes around text with line breaks)"
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    "test": "test",
}


def spellings(task: Task) -> dict[str, str | None]:
    """The label that each value stands for; None for values that mean there is no label."""
    known = {value_key(value): label.name for label in task.labels for value in (label.name, *label.values)}
    missing = ("", *task.unlabelled, *(MISSING if task.labels else ()))
    return {**dict.fromkeys(map(value_key, missing)), **known}


def label_rows(table: Table, task: Task, against_rest: str | None) -> tuple[tuple[Label, ...], dict[str, str]]:
    """Keep the rows that have a label. Return the labels in order, and the label for each cell text."""
    known, key = spellings(task), cache(value_key)
    unlabelled = [row for row in table.rows if known.get(key(row.cells["label"]), "") is None]
    table.skip_all(CUT_SHORT, [row for row in unlabelled if row.cut_short])
    table.skip_all("with no label", [row for row in unlabelled if not row.cut_short], on_purpose=True)
    skip_marked(table, task)
    _skip_header_and_total(table, known)
    if not task.labels:
        _tidy_labels(table)
    rows = table.rows
    counts = Counter(key(row.cells["label"]) for row in rows)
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


def _label_counts(table: Table) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cell, count in Counter(row.cells["label"] for row in table.rows).items():
        counts[value_key(cell)] += count
    return counts


def _skip_header_and_total(table: Table, known: dict[str, str | None]) -> None:
    counts = _label_counts(table)
    if len(table.rows) == len(counts):
        return
    first, last = table.rows[0], table.rows[-1]
    lone = {value for value, count in counts.items() if count == 1 and value not in known}
    if not table.has_header and value_key(first.cells["label"]) in lone:
        table.skip_all("that looks like a header", [first], on_purpose=True)
    if value_key(last.cells["label"]) in lone and any(
        TOTAL.fullmatch(cell) for field, cell in last.cells.items() if field != "label"
    ):
        table.skip_all("that looks like a total", [last], on_purpose=True)


def _tidy_labels(table: Table) -> None:
    """With no list of labels to go by: skip placeholders, mend stray punctuation, and warn of very rare values."""
    counts = _label_counts(table)
    fix = "To choose the labels yourself, list them in a task file."
    # A single placeholder can be a real class, as NA is for North America. Several mean "no label".
    if len(PLACEHOLDERS & counts.keys()) > 1:
        blanks = sorted((PLACEHOLDERS | {"null"}) & counts.keys())
        rows = [row for row in table.rows if value_key(row.cells["label"]) in blanks]
        table.skip_all(f"with only {listing(blanks)} for a label", rows, on_purpose=True)
    slips = {value: bare for value in counts if (bare := value.strip(".,;:!\"' ")) != value and bare in counts}
    slips = {value: bare for value, bare in slips.items() if not NUMBER.fullmatch(bare) or value.startswith(bare)}
    if slips:
        table.warnings.append(f"Read {listing(slips)} as {listing(slips.values())}. {fix}")
        for row in table.rows:
            row.cells["label"] = slips.get(value_key(row.cells["label"]), row.cells["label"])
    counts = _label_counts(table)
    usual = max(counts.values(), default=0)
    for value, count in counts.items():
        if (
            value in PLACEHOLDERS
            or value == "null"
            or (count == 1 and usual >= 10 and len(counts) <= limits.MAX_LABELS)
        ):
            table.warnings.append(f"Kept {quote(value)} as a label, for {counted(count, 'row')}. {fix}")


def _natural_order(name: str) -> tuple[bool, float, str]:
    return (False, float(name), name) if NUMBER.fullmatch(name) else (True, 0, name)


def _one_and_the_rest(labels: tuple[Label, ...], name: str) -> tuple[Label, Label]:
    for label in labels:
        if label.name == name:
            return Label(name="rest" if value_key(name) == "other" else "other", description="anything else"), label
    raise InputError(
        f"--against-rest {quote(name)} is not a label. Use one of {listing(label.name for label in labels)}."
    )


class LabelledRow(NamedTuple):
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


def complete_rows(table: Table, task: Task) -> Iterator[LabelledRow]:
    """Each row that has its text and its group."""
    text_fields = task.text_fields
    required = [field for field in (*text_fields, *task.group_fields) if field not in task.optional]
    # An optional group column that nobody filled in is no group column.
    group_fields = [
        field for field in task.group_fields if field in required or any(row.cells.get(field) for row in table.rows)
    ]
    name_group = cache(group_key)
    has_history = HISTORY in table.columns
    has_system = SYSTEM in table.columns and are_system_prompts(
        table.columns[SYSTEM], [row.cells[SYSTEM] for row in table.rows]
    )
    for row in table.rows:
        values = {field: row.cells.get(field, "") for field in text_fields}
        cells_hash = short_hash(*map(normalise, values.values()))
        empty = {field for field in required if not row.cells[field]}
        scenario, history = _scenario(task, values)
        earlier = after_columns(
            row.cells[SYSTEM] if has_system else "", row.cells[HISTORY] if has_history else "", history
        )
        names = [name_group(row.cells[field]) for field in group_fields]
        if not empty.isdisjoint(text_fields) or not (scenario or history):
            table.skip(row, "with no text")
        elif earlier is None:
            table.skip(row, "whose history is not a list of messages")
        elif any(turn.role not in ROLES for turn in earlier):  # a chat template may drop such a turn unremarked
            table.skip(row, "with a message that is not text, or whose role is not system, user or assistant")
        elif empty or (names and not any(names) and not task.own_options):  # pairs are made within a group
            table.skip(row, "with no group")
        else:
            group = " | ".join(names) if any(names) else cells_hash
            pool = " | ".join(name_group(row.cells[field]) for field in task.pair if field in table.columns)
            yield LabelledRow(
                row, scenario, group if names else None, cells_hash, earlier, pool, _split(table, task, row)
            )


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
