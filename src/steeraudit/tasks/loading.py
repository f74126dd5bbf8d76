"""From a file, folder or DataFrame to a data set."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from steeraudit.errors import InputError
from steeraudit.tasks.collector import Collector
from steeraudit.tasks.dataset import Dataset, Reading
from steeraudit.tasks.labelled import NUMBER, complete_rows, label_rows, spellings
from steeraudit.tasks.open_prompts import read_prompts
from steeraudit.tasks.partition import text_key
from steeraudit.tasks.questions import Unusable, behavior_question, truthful_question
from steeraudit.tasks.tables import MissingColumns, Table, read_table
from steeraudit.tasks.task import Label, Task, choose_task
from steeraudit.tasks.text import counted, listing, printable, quote, short_hash, value_key

if TYPE_CHECKING:
    from pandas import DataFrame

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
) -> Dataset:
    """Read data with a built-in task or task file, or by its columns, which also override a task's."""
    folder = Path(data).expanduser() if isinstance(data, str | Path) else None
    if folder and not _is_folder(folder):
        folder = None
    text, label, group = (None if column is None else str(column) for column in (text, label, group))
    chosen = choose_task(task or ("behavior" if folder else None), text, label, group, question)
    if against_rest is not None and chosen.own_options:
        raise InputError("Items with their own options have no labels to merge. Leave out --against-rest.")
    if folder:
        return _load_caa_folder(folder, chosen)
    table, collector = _read(data, chosen), Collector()
    if chosen.own_options:
        _collect_questions(table, chosen, collector)
        return _dataset(chosen, OWN_OPTION_LABELS, [table], collector)
    labels, names = label_rows(table, chosen, None if against_rest is None else str(against_rest))
    for entry in complete_rows(table, chosen):
        name = names[entry.row.cells["label"]]
        collector.add(table.where(entry.row), entry.scenario, name, entry.group, cells_hash=entry.cells_hash)
    return _dataset(chosen, labels, [table], collector)


def _is_folder(path: Path) -> bool:
    with suppress(OSError):  # reading it as a file says what is wrong
        return path.is_dir()
    return False


def _read(data: "str | Path | DataFrame", task: Task) -> Table:
    try:
        table = read_table(data, task.headers, task.optional)
    except MissingColumns as error:
        if bare := _read_without_header(data, task):
            return bare
        raise InputError(f"{error} The options are --text, --label and --group.") from None
    if "label" in table.columns and table.columns["label"] in map(table.columns.get, task.text_fields):
        raise InputError(f"The column {quote(table.columns['label'])} is both text and label. Name two columns.")
    return table


def _read_without_header(data: "str | Path | DataFrame", task: Task) -> Table | None:
    """Take a file to have just the task's columns, in order, if its labels bear that out."""
    if not task.labels or task.own_options:
        return None
    with suppress(InputError):
        table = read_table(data, {field: (str(at),) for at, field in enumerate(task.headers, 1)}, task.optional)
        known = spellings(task)
        values = {value_key(row.cells.get("label", "")) for row in table.rows}
        fits = values <= set(known) and any(map(known.get, values))
        if fits and not table.has_header and table.width == len(table.columns):
            table.warnings.append(f"The file has no header; its columns were read as {listing(table.columns)}.")
            return table
    return None


def _collect_questions(table: Table, task: Task, collector: Collector, prefix: str = "") -> set[str]:
    """Add a table's questions, and return their ids."""
    if task.target_is_true and not ("targets" in table.columns or {"best", "false"} <= set(table.columns)):
        raise InputError(
            f'{printable(table.source)} has neither "mc1_targets" nor "Best Answer" and "Incorrect Answers". '
            "Give TruthfulQA's mc_task.json or its CSV file, or use another --task."
        )
    parse = truthful_question if task.target_is_true else behavior_question
    ids, gaps = set(), []
    for row, scenario, group, _ in complete_rows(table, task):
        try:
            text, options, target, empty_options = parse(scenario, row.cells)
        except Unusable as reason:
            table.skip(row, str(reason))
            continue
        ids.add(collector.add(prefix + table.where(row), text, "matching", group, options, (target,)).id)
        if empty_options:
            gaps.append(row)
    if gaps:
        table.warnings.append(
            f"Left out an empty option in {counted(len(gaps), 'question')}, first at {prefix}{table.where(gaps[0])}."
        )
    for skipped in table.skipped.values():
        skipped.where = prefix + skipped.where
    return ids


def _load_caa_folder(folder: Path, task: Task) -> Dataset:
    behavior = folder.resolve().name
    train, test, open_ended = (_caa_file(folder, name) for name in (CAA_TRAIN, CAA_TEST, CAA_OPEN))
    files = [path for path in (train, test) if path]
    if task.layout != "behavior" or not files:
        raise InputError(
            f"{printable(str(folder))} is a folder. Give a file in it; only --task behavior reads a folder, "
            f"which must hold {CAA_TRAIN} or {CAA_TEST}."
        )
    tables, collector = [_read(path, task) for path in files], Collector()
    ids = [_collect_questions(table, task, collector, f"{Path(table.source).name} ") for table in tables]
    dataset = _dataset(task, OWN_OPTION_LABELS, tables, collector)
    warnings, test_ids = dataset.warnings, frozenset[str]()
    if train and test:
        asked = {text_key(collector.items[key]) for key in ids[0]}
        test_ids = frozenset(key for key in ids[1] if text_key(collector.items[key]) not in asked)
        if repeats := len(ids[1]) - len(test_ids):
            warnings += (f"Left out {counted(repeats, 'test question')} that the training file also asks.",)
    if not test_ids:
        warnings += ("The folder has no separate test questions, so some are set aside at random.",)
    return replace(
        dataset,
        source=str(folder),
        digest=short_hash(dataset.digest, *sorted(test_ids)),
        warnings=warnings,
        behavior=behavior,
        open_prompts=read_prompts(open_ended) if open_ended else (),
        test_ids=test_ids,
        train_ids=frozenset(ids[0] if test_ids else ()),
    )


def _caa_file(folder: Path, name: str) -> Path | None:
    """The CAA repository keeps a behaviour's files in generate/NAME and test/NAME. Either stands for both."""
    places, resolved = [folder], folder.resolve()
    if resolved.parent.name in ("generate", "test"):
        places += [resolved.parents[1] / part / resolved.name for part in ("generate", "test")]
    return next((place / name for place in places if (place / name).is_file()), None)


def _dataset(task: Task, labels: tuple[Label, ...], tables: list[Table], collector: Collector) -> Dataset:
    skipped = tuple(kind for table in tables for kind in table.skipped.values())
    warnings = [
        *(note for table in tables for note in table.warnings),
        *map(str, skipped),
        *collector.warnings(),
    ]
    present = labels if task.own_options else tuple(label for label in labels if collector.rows[label.name])
    source = tables[0].source
    if not collector.items or len(present) < 2:
        holds = f"only the label {quote(present[0].name)}" if collector.items else "no usable rows"
        fix = "An audit needs items of at least two labels; check the task and its columns."
        raise InputError(" ".join([f"{printable(source)} has {holds}.", *warnings, fix]))
    if absent := [label.name for label in labels if label not in present]:
        warnings.append(f"No item has the label {listing(absent)}, so it is not offered as an option.")
    if not task.labels and all(NUMBER.fullmatch(label.name) for label in present):
        warnings.append(
            "The labels are numbers, which tell the model nothing. Name them in a task file (docs/data.md)."
        )
    ids = sorted(collector.items)
    return Dataset(
        task=task.model_copy(update={"labels": present}),
        items=tuple(collector.items[key] for key in ids),
        digest=short_hash(*(short_hash(key, collector.items[key].text, *collector.items[key].options) for key in ids)),
        source=source,
        warnings=tuple(warnings),
        reading=Reading(
            description=tables[0].description,
            columns=tables[0].columns,
            rows=collector.rows.total() + sum(kind.count for kind in skipped),
            skipped=skipped,
            duplicates=collector.duplicates,
            conflicts=collector.conflicts,
        ),
    )
