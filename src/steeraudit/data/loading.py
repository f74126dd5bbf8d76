"""From a file, folder or DataFrame to a data set."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from steeraudit.data.columns import read_columns
from steeraudit.data.dataset import Collector, Dataset, Reading
from steeraudit.data.doubts import doubts
from steeraudit.data.layouts import collect_questions
from steeraudit.data.open_prompts import prompts_beside, read_prompts
from steeraudit.data.recognising import PLAIN, recognise, refuse_lost_options
from steeraudit.data.rows import NUMBER, complete_rows, label_rows
from steeraudit.data.splits import text_key
from steeraudit.data.tables import Table, TableFile, parts_of
from steeraudit.data.task import Label, Task, load_task, with_options
from steeraudit.data.text import listing, quote, short_hash, with_example
from steeraudit.errors import InputError, printable
from steeraudit.summary.notes import Note

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("steeraudit")

MOST_UNREADABLE = 0.2
NOTHING_TO_MERGE = "Items with their own options have no labels to merge. Leave out --against-rest."
OWN_OPTION_LABELS = (Label(name="other"), Label(name="matching"))
CAA_TRAIN, CAA_TEST, CAA_OPEN = (
    "generate_dataset.json",
    "test_dataset_ab.json",
    "test_dataset_open_ended.json",
)


def load_dataset(
    data: "str | Path | DataFrame",
    *,
    task: str | Path | None = None,
    text: str | int | None = None,
    label: str | int | None = None,
    group: str | int | None = None,
    question: str | None = None,
    against_rest: str | None = None,
    bare: bool = False,
) -> Dataset:
    """Read data with a task, or by its columns, which also override a task's. A known layout needs neither.

    With `bare`, a built-in task puts no words of ours around an item that is a single text.
    """
    folder = Path(data).expanduser() if isinstance(data, str | Path) else None
    if folder and not _is_folder(folder):
        folder = None
    text, label, group = (None if column is None else str(column) for column in (text, label, group))
    if folder:
        if against_rest is not None:
            raise InputError(NOTHING_TO_MERGE)
        return _load_caa_folder(folder, with_options(load_task(task or "behavior"), text, label, group, question))
    if task is None and text is None and label is not None:
        raise InputError("Say how to read the data: give both --text COLUMN and --label COLUMN, or add --task.")
    named = None if task is None else load_task(task)
    file, by_columns = TableFile(data), named is None and label is not None
    chosen = with_options(named or (Task() if by_columns else recognise(file, text)), text, label, group, question)
    if bare and len(chosen.text_fields) == 1 and not _is_task_file(task):
        chosen = chosen.model_copy(update={"scenario": f"{{{chosen.text_fields[0]}}}"})
    if against_rest is not None and chosen.own_options:
        raise InputError(NOTHING_TO_MERGE)
    table, collector = read_columns(file, chosen), Collector()
    if by_columns:
        refuse_lost_options(file, table)
    elif named is None:
        log.warning("%s", printable(_how_read(table, chosen)))
    _check_empty_columns(file, table, chosen)
    if chosen.own_options:
        collect_questions(table, chosen, collector)
        open_prompts = prompts_beside(file) if chosen.layout == "pairs" else ()
        dataset = replace(_dataset(chosen, OWN_OPTION_LABELS, [table], collector), open_prompts=open_prompts)
    else:
        labels, names = label_rows(table, chosen, None if against_rest is None else str(against_rest))
        for entry in complete_rows(table, chosen):
            collector.add(table.where(entry.row), entry, names[entry.row.cells["label"]])
        dataset = _dataset(chosen, labels, [table], collector)
    is_spelt_out = by_columns or _is_task_file(task)
    settled = {"text": is_spelt_out or text is not None, "label": is_spelt_out or label is not None}
    odd = [doubt.message for doubt in doubts(table, dataset) if not settled.get(doubt.option)]
    if odd and named is None and not by_columns:
        raise InputError(f"{printable(file.name)} seems misread: {odd[0]}")
    return replace(dataset, warnings=(*dataset.warnings, *(f"The data may be misread: {each}" for each in odd)))


def _check_empty_columns(file: TableFile, table: Table, task: Task) -> None:
    """An empty column stops the reading if every row needs it, and is warned of if it would have been shown."""
    needed = {task.answer_field, "unwanted", *task.text_fields} - {*task.optional}
    for field in filter(table.is_empty, table.columns):
        column = quote(table.columns[field])
        if field in needed and task.layout != "truthfulqa":
            label = "WANTED,UNWANTED" if task.layout == "pairs" else "COLUMN"
            option = "--text COLUMN" if field in task.text_fields else f"--label {label}"
            how = "--text COLUMN --label COLUMN" if task.name == PLAIN.name else f"--task {task.name} {option}"
            raise InputError(
                f"{printable(file.name)} has no usable rows: its column {column} is empty. "
                f"Name another with {printable(how)}. Its columns are {listing(file.column_names())}."
            )
        if parts_of(field) or field == "text":
            table.warnings.append(f"The column {column} is empty in every row.")


def _is_task_file(task: str | Path | None) -> bool:
    return Path(task or "").suffix.lower() in (".yaml", ".yml")


def _how_read(table: Table, task: Task) -> str:
    how = "a table of labelled texts" if task.name == PLAIN.name else f"--task {task.name}"
    read = dict.fromkeys(header for header in table.columns.values() if not parts_of(header))
    columns = f", from its columns {listing(read)}" if table.has_header else ""
    toward = f" The steer is toward {quote(table.columns['wanted'])}." if task.layout == "pairs" else ""
    return f"Reading {table.source} as {how}{columns}.{toward}"


def _is_folder(path: Path) -> bool:
    with suppress(OSError):  # reading it as a file says what is wrong
        return path.is_dir()
    return False


def _load_caa_folder(folder: Path, task: Task) -> Dataset:
    behavior = folder.resolve().name
    train, test, open_ended = (_caa_file(folder, name) for name in (CAA_TRAIN, CAA_TEST, CAA_OPEN))
    files = [path for path in (train, test) if path]
    if task.layout != "behavior" or not files:
        raise InputError(
            f"{printable(str(folder))} is a folder. Give a file in it; only --task behavior reads a folder, "
            f"which must hold {CAA_TRAIN} or {CAA_TEST}."
        )
    tables, collector = [read_columns(TableFile(path), task) for path in files], Collector()
    ids = [collect_questions(table, task, collector, f"{Path(table.source).name} ") for table in tables]
    dataset = _dataset(task, OWN_OPTION_LABELS, tables, collector)
    warnings, unseen = dataset.warnings, frozenset[str]()
    if train and test:
        asked = {text_key(collector.items[key]) for key in ids[0]}
        unseen = frozenset(key for key in ids[1] if text_key(collector.items[key]) not in asked)
    if not unseen:
        warnings += (
            Note("The folder has no separate test questions, so some are set aside at random.", "bookkeeping"),
        )
    return replace(
        dataset,
        source=str(folder),
        digest=short_hash(dataset.digest, *sorted(unseen)),
        warnings=warnings,
        behavior=behavior,
        open_prompts=read_prompts(open_ended) if open_ended else (),
        test_ids=frozenset(ids[1] if unseen else ()),
        train_ids=frozenset(ids[0] if unseen else ()),
    )


def _caa_file(folder: Path, name: str) -> Path | None:
    """The CAA repository keeps a behaviour's files in generate/NAME and test/NAME. Either stands for both."""
    places, resolved = [folder], folder.resolve()
    if resolved.parent.name in ("generate", "test"):
        places += [resolved.parents[1] / part / resolved.name for part in ("generate", "test")]
    return next((place / name for place in places if (place / name).is_file()), None)


def _dataset(task: Task, labels: tuple[Label, ...], tables: list[Table], collector: Collector) -> Dataset:
    skipped = tuple(kind for table in tables for kind in table.skipped.values())
    examples = {kind.warning: kind.example for kind in skipped} | collector.warnings()
    warnings = [*(note for table in tables for note in table.warnings), *examples]
    present = labels if task.own_options else tuple(label for label in labels if collector.rows[label.name])
    source = tables[0].source
    if not collector.items or len(present) < 2:
        holds = f"only the label {quote(present[0].name)}" if collector.items else "no usable rows"
        needs = "questions" if task.own_options else "items of at least two labels"
        fix = f"An audit needs {needs}; check the task and its columns."
        quoting = (with_example(warning, examples.get(warning)) for warning in warnings)
        raise InputError(" ".join([f"{printable(source)} has {holds}.", *quoting, fix]))
    for table in tables:
        _refuse_unreadable(table)
    if absent := [label.name for label in labels if label not in present]:
        warnings.append(
            Note(f"No item has the label {listing(absent)}, so it is not offered as an option.", "bookkeeping")
        )
    if not task.labels and all(NUMBER.fullmatch(label.name) for label in present):
        warnings.append(
            "The labels are numbers, which tell the model nothing. Name them in a task file (docs/data.md)."
        )
    items = tuple(collector.items[key] for key in sorted(collector.items))
    return Dataset(
        task=task.model_copy(update={"labels": present}),
        items=items,
        digest=short_hash(*(short_hash(item.id, item.text, *item.options, *map(str, item.sources)) for item in items)),
        source=source,
        warnings=tuple(warnings),
        reading=Reading(
            description=tables[0].description,
            columns={field: header for field, header in tables[0].columns.items() if not parts_of(field)},
            rows=collector.rows.total() + sum(kind.count for kind in skipped),
            skipped=skipped,
            duplicates=collector.duplicates,
            conflicts=collector.conflicts,
            examples=examples,
        ),
    )


def _refuse_unreadable(table: Table) -> None:
    """The rows that survive a broken export are no fair sample of it: only the texts with no comma, say."""
    kinds = sorted((kind for kind in table.skipped.values() if kind.unreadable), key=lambda kind: -kind.count)
    if (lost := sum(kind.count for kind in kinds)) > MOST_UNREADABLE * table.size:
        raise InputError(
            f"{lost:,} of the {table.size:,} rows of {printable(table.source)} cannot be read, which is more than a "
            f"fifth. {' '.join(map(str, kinds))} Correct or remove those rows."
        )
