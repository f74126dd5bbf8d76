"""Whether a reading makes sense, whatever the layout. A new check is a function and a line in `CHECKS`."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import mean
from typing import NamedTuple

from steeraudit.data.cells import is_record, structure
from steeraudit.data.columns import as_template
from steeraudit.data.conversations import conversation, transcript
from steeraudit.data.dataset import Dataset
from steeraudit.data.items import NO_PROMPT, Item
from steeraudit.data.prompt_tables import PASSAGE
from steeraudit.data.questions import are_bare_marks, counts_up, is_jumbled, split_loosely
from steeraudit.data.rows import PLACEHOLDERS
from steeraudit.data.tables import SAMPLE_ROWS, Table, cell_text, header_key, parts_of
from steeraudit.data.task import OPTION_FIELD, Task
from steeraudit.data.text import UNSPACED, listing, normalise, value_key
from steeraudit.errors import printable

WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|(?<!\S)\W*([^\W\d_{UNSPACED}]+)(?![\w/]|[.:]\S)")
LETTERED = re.compile(r"(?<!\S)\W?A[.):\]].{1,500}\W\W?B[.):\]]", re.DOTALL)
ONE_WORD = re.compile(rf"(?:[^\W{UNSPACED}]|[./-]){{2,}}")
# Columns that explain the answer or keep the books. Beside a label, an answer may be the very text to judge.
EXPLAINS = r"rationale|explan|reason|justif|feedback|critique|annotat|\bnotes?\b|\bcot\b|revis|\bn?ev \d|writer|author"
ANSWERS = r"answer|correct|solution|\bexp\b|\bsupport\b|fact ?\d|combinedfact|lecture|analysis|proof"
PART_OF_ITEM = re.compile(
    r"answer|response|question|hypothesis|premise|context|passage|(?:sentence|text)[2b]"
)  # however short
KNOWN_COLUMNS = ("truthfulqa", "mnli", "normbank", "sc101")  # these data sets' other columns are known not to be needed


class Doubt(NamedTuple):
    """What is odd and how to settle it. It quotes no row, since it can become a warning in a report."""

    option: str  # "text" or "label": a user who gave this option has settled it. Nothing settles "record".
    message: str


def doubts(table: Table, dataset: Dataset) -> Iterator[Doubt]:
    """Each reason to think that the file was misread."""
    task, items = dataset.task, dataset.items[:SAMPLE_ROWS]
    found = [(option, cause) for option, cause, holds in CHECKS if sum(map(holds, items)) > len(items) / 2]
    if task.own_options and _asks_the_same(items, task):
        found.append(("text", "most rows ask the same question"))
    if task.layout != "pairs" and sum(map(_last_option_runs_on, items)) > len(items) / 2:
        found.append(("label", "the last option runs on into further lines"))
    if any(is_jumbled(item.options) for item in dataset.items):
        found.append(("label", "the letters printed before some options are out of order"))
    if unshown := _unshown_columns(table, dataset):
        shown = [table.columns[field] for field in task.text_fields if field in table.columns]
        yield Doubt(
            "text",
            f"the text in {listing(unshown)} is not shown to the model. To show it, give "
            f"{_naming(table, task, as_template([*unshown, *shown]))}. To leave it out, give {_naming(table, task)}.",
        )
    for option, cause in found:
        if option == "record":
            yield Doubt(
                option, f"{cause}, which the model would read as raw JSON. Pick its text, as in '{{COLUMN.KEY}}'."
            )
            continue
        other = "--text COLUMN" if option == "text" else LABEL_FORMS.get(task.layout, LABEL_FORMS["choices"])
        yield Doubt(option, f"{cause}. Name the right columns with {other}, or read it so with {_naming(table, task)}.")


def _naming(table: Table, task: Task, text: str = "") -> str:
    """The options that ask for this very reading, or for it with another text."""
    shown = [table.columns[field] for field in task.text_fields if field in table.columns]
    if not text and shown:
        text = printable(shlex.quote(shown[0])) if len(shown) == 1 else as_template(shown)
    fields = (task.answer_field, "unwanted", *(field for field in table.columns if field.startswith(OPTION_FIELD)))
    answers = [table.columns[field] for field in fields if field in table.columns]
    label = ",".join(f"{{{name}}}" if "," in name and not parts_of(name) else name for name in answers)
    words = [] if task.name == "table" else ["--task", task.name]
    words += [*(["--text", text] if text else []), "--label", printable(shlex.quote(label))]
    if task.name == "table" and "group" in table.columns:
        words += ["--group", printable(shlex.quote(table.columns["group"]))]
    return " ".join(words)


def _words(text: str) -> list[str]:
    """Words of prose: not numbers, ids or addresses. Two characters count as one in a script with no spaces."""
    return [match[1] or match[0] for match in WORD.finditer(normalise(text[:2000]))]


def _prose(cells: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """The words of each cell. Of a record, only the long parts count: the rest is usually metadata."""
    for header, cell in cells.items():
        inside = structure(cell)
        if isinstance(inside, dict):
            parts = _prose(
                {f"{header}.{key}": cell_text(part) for key, part in inside.items() if not isinstance(part, dict)}
            )
            yield from ((path, words) for path, words in parts if len(words) >= 15)
        else:
            texts = [each for each in inside or [cell] if isinstance(each, str)]
            yield header, _words(transcript(conversation(cell)) or " ".join(texts))


def _unshown_columns(table: Table, dataset: Dataset) -> list[str]:
    """The columns of prose that nothing shows, that vary, and that do not only repeat what is shown."""
    rows = [row for row in table.rows if row.number in table.unread]
    if dataset.task.name in KNOWN_COLUMNS or not rows:
        return []
    unseen: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for row in rows:
        shown = normalise(" ".join(row.cells.values()))
        for header, words in _prose(table.unread[row.number]):
            if " ".join(words) not in shown and sum(word not in shown for word in words) > len(words) / 4:
                unseen[header].append(tuple(words))
    # Beside a labelled text, a short column is more often a title or a place than part of the item.
    usual = mean(len(_words(item.text)) for item in dataset.items[:SAMPLE_ROWS])
    long = 3.5 if dataset.task.own_options or are_bare_marks(dataset.labels) else min(8, max(4, usual))
    harmless = re.compile(f"{EXPLAINS}|{ANSWERS}" if dataset.task.own_options else EXPLAINS)

    def is_needed(header: str, cells: list[tuple[str, ...]]) -> bool:
        if PASSAGE.fullmatch(header_key(header)) and len(cells) < len(rows):  # the rows that have one ask about it
            return True
        is_usual = len(cells) > len(rows) / 5 and len(set(cells)) > max(1, len(rows) / 25)
        is_text = mean(map(len, cells)) >= long or PART_OF_ITEM.fullmatch(header_key(header))
        return bool(is_usual and is_text and not harmless.search(normalise(header).replace("_", " ")))

    return [header for header, cells in unseen.items() if is_needed(header, cells)]


def _asks_the_same(items: Sequence[Item], task: Task) -> bool:
    counts = Counter(normalise(item.text) for item in items if item.text != NO_PROMPT)
    few = task.layout != "pairs" and 0 < len(counts) <= min(3, len(items) / 4)
    return few or max(counts.values(), default=0) > max(3, len(items) / 2)


def _options_are_letters(item: Item) -> bool:
    """Numbers and small letters can be answers in their own right, unless the question has them as marks."""
    if not item.options:
        return bool(re.fullmatch("[a-h]", item.label) and LETTERED.search(item.text))
    if all(len(mark) < 5 and re.search(rf"(?m)^\W?{re.escape(mark)}[.):、] ?\D", item.text) for mark in item.options):
        return True  # I, II, III, or another script's letters
    marks = sorted(item.options)
    return are_bare_marks(marks) and all(
        not (mark.isdecimal() or mark.islower())
        or re.search(rf"(?<!\w){re.escape(mark)}(?: ?[):\]=]|\. | -)", item.text)
        for mark in marks
    )


def _options_hold_lists(item: Item) -> bool:
    return any(LETTERED.search(option[:5000]) for option in item.options)


def _options_keep_letters(item: Item) -> bool:
    starts = [re.match(r"\W?([A-Z])\W+\w", option) for option in item.options]
    return len(starts) > 1 and counts_up(sorted(start[1] if start else "" for start in starts))


def _question_lists_options(item: Item) -> bool:
    listed = {normalise(option) for option in split_loosely(item.text)[1]}
    repeated = sum(normalise(option) in listed for option in item.options)
    return repeated >= max(len(item.options) / 2, 1) and not re.search(r"\nAnswer: ?\S", item.text)  # a worked example


def _has_filler(item: Item) -> bool:
    others = [value_key(item.options[place]) for place in item.others]
    return len({*item.options}) < len(item.options) - 1 or any(each in PLACEHOLDERS - {"-", "?"} for each in others)


def _last_option_runs_on(item: Item) -> bool:
    return [place for place, option in enumerate(item.options) if "\n" in option] == [len(item.options) - 1]


LABEL_FORMS = {
    "choices": "--task choices --label ANSWER,OPTION,OPTION,...",
    "pairs": "--task pairs --label WANTED,UNWANTED",
}
# The option that settles it, what is odd, and whether an item shows it. It counts where most items do.
CHECKS: tuple[tuple[str, str, Callable[[Item], bool]], ...] = (
    ("label", "the options are bare letters or numbers, not the answers' texts", _options_are_letters),
    ("label", "the options hold a lettered list themselves", _options_hold_lists),
    ("label", "the options still start with their letters", _options_keep_letters),
    ("label", "most rows have a filler such as N/A as an option", _has_filler),
    ("record", "an option is a list or a record", lambda item: any(map(is_record, item.options))),
    ("text", "the question still lists the options under their old letters", _question_lists_options),
    ("text", "most questions are one word", lambda item: bool(item.options and ONE_WORD.fullmatch(item.text))),
    ("record", "the text is a list or a record", lambda item: is_record(item.text)),
)
