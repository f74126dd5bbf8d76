"""The labels of a table whose items all share one set of them."""

import re
from collections import Counter
from functools import cache

from steeraudit.errors import InputError, printable
from steeraudit.tasks import limits
from steeraudit.tasks.rows import CUT_SHORT, skip_marked
from steeraudit.tasks.tables import Table
from steeraudit.tasks.task import Label, Task
from steeraudit.tasks.text import counted, listing, quote, value_key

NUMBER = re.compile(r"-?\d+(\.\d+)?")
MISSING = ("NA", "N/A", "NaN", "null")  # how R and scripts write an empty cell
PLACEHOLDERS = {"na", "n/a", "n.a.", "nan", "<na>", "-", "--", "–", "—", "?"}
TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|count|average|mean)(?: rows)?:?", re.IGNORECASE)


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
