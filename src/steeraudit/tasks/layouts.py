"""The layouts of items that bring their own options. A new one is a reader and a line in `LAYOUTS`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from steeraudit.tasks.choices import choice_reader, unnest
from steeraudit.tasks.collector import Collector
from steeraudit.tasks.pairs import pair_question, separate_replies
from steeraudit.tasks.questions import CANNOT_MOVE, NO_ANSWER, Question, Unusable
from steeraudit.tasks.rows import Entry, complete_rows, skip_marked
from steeraudit.tasks.tables import Row, Table
from steeraudit.tasks.task import Task
from steeraudit.tasks.text import counted
from steeraudit.tasks.truthfulqa import truthful_question


class Layout(NamedTuple):
    reader: Callable[[Table, Task, Sequence[Entry]], Callable[[Entry], Question]]
    prepare: Callable[[Table], None] = lambda table: None  # moves the question into the field `text`


LAYOUTS = {
    "behavior": Layout(choice_reader),
    "choices": Layout(choice_reader, unnest),
    "pairs": Layout(lambda *_: pair_question, separate_replies),
    "truthfulqa": Layout(lambda *_: truthful_question),
}


def collect_questions(table: Table, task: Task, collector: Collector, prefix: str = "") -> set[str]:
    """Add a table's questions, and return their ids. `prefix` goes before each place in a message."""
    layout = LAYOUTS[task.layout]
    skip_marked(table, task)
    layout.prepare(table)
    entries = list(complete_rows(table, task))
    read = layout.reader(table, task, entries)
    ids = set()
    cautions: dict[str, list[Row]] = defaultdict(list)
    for entry in entries:
        try:
            question = read(entry)
            if not question.text and not entry.history:
                raise Unusable("with no text")
        except Unusable as reason:
            table.skip(entry.row, str(reason), on_purpose=str(reason) in (CANNOT_MOVE, NO_ANSWER))
            continue
        asked = entry._replace(scenario=question.text, cells_hash="")
        ids.add(collector.add(prefix + table.where(entry.row), asked, "matching", question).id)
        if question.caution:
            cautions[question.caution].append(entry.row)
    for caution, rows in cautions.items():
        count = counted(len(rows), "question")
        table.warnings.append(f"{caution.format(count)}, first at {prefix}{table.where(rows[0])}.")
    for skipped in table.skipped.values():
        skipped.where = prefix + skipped.where
    return ids
