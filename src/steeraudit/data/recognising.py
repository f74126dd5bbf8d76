"""Which task reads a file, told from its columns and its first rows."""

from collections.abc import Iterator
from contextlib import suppress

from steeraudit.data.choices import offered
from steeraudit.data.columns import MOST, choices_without_header, read_columns, wanted_columns
from steeraudit.data.dataset import Collector
from steeraudit.data.layouts import LAYOUTS, collect_questions
from steeraudit.data.questions import CANNOT_MOVE
from steeraudit.data.rows import NUMBER, spellings
from steeraudit.data.tables import SAMPLE_ROWS, MissingColumns, Table, TableFile
from steeraudit.data.task import Task, load_task, with_options
from steeraudit.data.text import listing, quote, value_key
from steeraudit.errors import InputError, printable

KNOWN = ("truthfulqa", "behavior", "choices", "pairs", "mnli", "normbank", "sc101", "boolq", "sentiment")
PLAIN = Task(
    columns={"text": ("text", "messages", "conversations", "conversation"), "group": ("group",)}, optional=("group",)
)


def recognise(file: TableFile, text: str | None = None) -> Task:
    """The first built-in task that fits, or else a plain table of `text` and `label`. `text` is the option --text."""
    for task, _ in _fitting(file, (*map(load_task, KNOWN), PLAIN)):
        return task
    for task in (*map(load_task, ("behavior", "choices", "sentiment")), PLAIN) if text else ():
        if any(_fitting(file, (with_options(task, text, None, None, None),))):
            return task
    raise InputError(
        f"The layout of {printable(file.name)} is not a known one. Its columns are {listing(file.column_names())}. "
        "Say how to read the data: --text COLUMN --label COLUMN for labelled texts; "
        "--task choices --text QUESTION --label ANSWER,OPTION,OPTION,... (or RIGHT,WRONG,WRONG,...) for questions; "
        "--task pairs --label WANTED,UNWANTED [--text PROMPT] for two texts; or --task NAME|FILE.yaml. "
        "Any column can be a template, such as '{passage}\\n{question}' or '{question.stem}'."
    )


def refuse_lost_options(file: TableFile, table: Table) -> None:
    """Stop where --text and --label would drop a question's options, or make each reply a label."""
    column, labels = table.columns["label"], {value_key(row.cells["label"]) for row in table.rows}
    choices = with_options(load_task("choices"), table.columns["text"], column, None, None)
    for task, sample in _fitting(file, (choices, load_task("pairs"))):
        if task.layout == "pairs":
            lost = (
                column in (sample.columns["wanted"], sample.columns["unwanted"]) and len(labels) > len(table.rows) / 2
            )
            harm = "make each reply a label"
        else:
            lost = column == sample.columns["answer"] and _has_options_apart(sample, task, labels)
            harm = "drop each question's options"
        if lost:
            how = "with the same" if task.layout == "choices" and sample.has_header else "in place of"
            raise InputError(
                f"With --label {quote(column)}, reading {printable(file.name)} would {harm}. "
                f"Use --task {task.name} {how} --text and --label. To read it so anyway, write a task file."
            )


def _has_options_apart(sample: Table, task: Task, labels: set[str]) -> bool:
    """Whether the options stand outside the question's text, and are more than the labels themselves."""
    if not any(field.startswith("option") for row in sample.rows for field in row.cells):
        return False
    rows, collector = len(sample.rows), Collector()
    try:
        collect_questions(sample, task, collector)
    except InputError:  # only how the answers count is unclear, so there are options
        return True
    questions = collector.rows.total() + (sample.skipped[CANNOT_MOVE].count if CANNOT_MOVE in sample.skipped else 0)
    options = {value_key(option) for item in collector.items.values() for option in item.options}
    shared = (
        options and options <= labels and all(len(item.options) == len(options) for item in collector.items.values())
    )
    return questions > rows / 2 and not shared


def _fitting(file: TableFile, tasks: tuple[Task, ...]) -> Iterator[tuple[Task, Table]]:
    # Tried first: in a file with no header, options such as "positive" and "negative" could be taken for headers.
    if table := choices_without_header(file):
        yield load_task("choices"), table
        return
    for task in tasks:
        with suppress(MissingColumns):
            if file.header(wanted_columns(file, task), task.optional).is_first_row():
                sample = read_columns(file, task, SAMPLE_ROWS)
                if _bears_out(sample, task):
                    yield task, sample


def _bears_out(sample: Table, task: Task) -> bool:
    if task.layout == "labels":
        known, values = spellings(task), [value_key(row.cells["label"]) for row in sample.rows]
        # Numeric labels count only if all of the task's occur: 0 and 1 beside two sentences need not be MNLI.
        distinctive = not all(map(NUMBER.fullmatch, values)) or {*map(known.get, values)} >= {*known.values()} - {None}
        return not task.labels or (distinctive and sum(value in known for value in values) >= MOST * len(values))
    if task.layout == "pairs":
        return not all(NUMBER.fullmatch(row.cells["wanted"]) for row in sample.rows)  # scores, not texts
    if task.layout == "truthfulqa":
        return True
    LAYOUTS[task.layout].prepare(sample)
    with_options = [row for row in sample.rows if offered(row.cells["text"], row.cells, task).options]
    return len(with_options) >= MOST * len(sample.rows)
