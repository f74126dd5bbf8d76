"""Finding a task's columns in a file, also where it has no header or has a column for each option."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from steeraudit.data.choices import option_columns
from steeraudit.data.conversations import HISTORY_HEADERS, SYSTEM_HEADERS
from steeraudit.data.rows import HISTORY, SYSTEM, replace_unshown, spellings
from steeraudit.data.tables import MissingColumns, Table, TableFile, header_key, parts_of
from steeraudit.data.task import OPTION_FIELD, Task, option_fields
from steeraudit.data.text import listing, quote, value_key
from steeraudit.errors import InputError, printable

MOST = 0.8  # the share of a sample's rows that must bear a guess out


def read_columns(file: TableFile, task: Task, most_rows: int | None = None) -> Table:
    """The task's fields in every row, or in the first few."""
    try:
        wanted = wanted_columns(file, task)
        earlier = _earlier_turns(wanted) if task.own_options else {}
        table = file.read(wanted | earlier, (*task.optional, *earlier), most_rows)
    except MissingColumns as error:
        bare = _labels_without_header(file, task) or (task.layout == "choices" and choices_without_header(file))
        if not bare or any(parts_of(names[0]) for names in task.headers.values()):
            raise MissingColumns(
                f"{error} The options are --text, --label and --group.{_template_hint(task)}"
            ) from None
        table = bare
    answer = table.columns.get(task.answer_field)
    parts = [part for field in task.text_fields for part in parts_of(table.columns.get(field, "")) if "." not in part]
    if answer is not None and answer.strip("{}") in map(table.columns.get, (*task.text_fields, *parts)):
        raise InputError(f"The column {quote(answer)} is both text and label. Name two columns.")
    if task.layout == "truthfulqa" and not ("targets" in table.columns or {"best", "false"} <= set(table.columns)):
        raise MissingColumns(
            f'{printable(table.source)} has neither "mc1_targets" nor "Best Answer" and "Incorrect Answers". '
            "Give TruthfulQA's mc_task.json or its CSV file, or use another --task."
        )
    replace_unshown(table, task)
    return table


def wanted_columns(file: TableFile, task: Task) -> dict[str, tuple[str, ...]]:
    """The task's headers, and those that only the file can tell: its two classes, or a column for each option."""
    if task.layout == "pairs" and len(file.classes) == 2 and len(task.headers["wanted"]) > 1:
        return task.headers | {"wanted": file.classes[:1], "unwanted": file.classes[1:]}
    if "options" not in task.optional or f"{OPTION_FIELD}1" in task.columns:
        return task.headers
    header = file.header(task.headers, task.optional)
    return task.headers | option_fields([] if "options" in header.positions else option_columns(header.names))


def _earlier_turns(wanted: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """The columns that come before a question, unless the task reads them in some way of its own."""
    parts = (part for names in wanted.values() for each in parts_of(names[0]).values() for part in each)
    taken = set(map(header_key, chain(parts, *wanted.values())))
    usual = {SYSTEM: SYSTEM_HEADERS, HISTORY: HISTORY_HEADERS}
    return {field: names for field, names in usual.items() if taken.isdisjoint(map(header_key, names))}


def _template_hint(task: Task) -> str:
    names = task.headers.get("text", ("",))[0].split(",")
    return f" To show several columns, give --text {as_template(names)}." if len(names) > 1 else ""


def as_template(headers: Iterable[str]) -> str:
    """The template that shows these columns, one a line, as it is typed in a shell."""
    return printable(shlex.quote("\\n".join(f"{{{header.strip()}}}" for header in headers)))


def _labels_without_header(file: TableFile, task: Task) -> Table | None:
    """Take a file to have just the task's columns, in order, if its labels bear that out."""
    if not task.labels or task.own_options:
        return None
    with suppress(InputError):
        table = file.read({field: (str(at),) for at, field in enumerate(task.headers, 1)}, task.optional)
        known = spellings(task)
        values = {value_key(row.cells.get("label", "")) for row in table.rows}
        fits = values <= set(known) and any(map(known.get, values))
        if fits and not table.has_header and table.width == len(table.columns):
            table.warnings.append(f"The file has no header; its columns were read as {listing(table.columns)}.")
            return table
    return None


def choices_without_header(file: TableFile) -> Table | None:
    """MMLU's CSV files: a question, its options, and the answer's letter."""
    with suppress(InputError):
        header = file.header({"text": ("1",), "answer": ("4",)})
        rows = [cells for cells in header.head_rows() if len(cells) >= 4]
        if header.number is not None or not rows:
            return None
        [(width, _)] = Counter(map(len, rows)).most_common(1)
        lettered = [bool(re.fullmatch(r"\(?[A-Za-z][.)]?", cells[-1])) for cells in rows if len(cells) == width]
        if lettered[0] and sum(lettered) >= MOST * len(lettered):
            options = option_fields([str(number) for number in range(2, width)])
            table = file.read({"text": ("1",), **options, "answer": (str(width),)})
            table.warnings.append(
                f"The file has no header; its columns were read as a question, {width - 2} options and the answer."
            )
            return table
    return None
