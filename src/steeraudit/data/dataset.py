"""A data set: the distinct items of one file or folder, and an account of how they were read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from operator import attrgetter

from steeraudit.data.conversations import transcript
from steeraudit.data.items import Contrast, Item, Turn
from steeraudit.data.questions import Question
from steeraudit.data.rows import LabelledRow
from steeraudit.data.tables import Skipped, file_name
from steeraudit.data.task import Task
from steeraudit.data.text import counted, listing, normalise, quote, short_hash, value_key
from steeraudit.errors import InputError
from steeraudit.summary.notes import Note


@dataclass(frozen=True)
class Reading:
    """How the rows became items, for `check` to show."""

    description: str  # the format, separator and encoding
    columns: Mapping[str, str]  # the header that each field was read from
    rows: int  # the skipped and the duplicate ones included
    skipped: tuple[Skipped, ...]
    duplicates: int
    conflicts: int
    examples: Mapping[str, str] = field(default_factory=dict)  # for a warning, the row that it points to


@dataclass(frozen=True)
class Dataset:
    """Sorted, distinct items. `task.labels` holds exactly the labels that they have."""

    task: Task
    items: tuple[Item, ...] = field(repr=False)
    digest: str  # a hash of the items, the same however the file was saved
    source: str  # as the user gave it, perhaps an absolute path
    warnings: tuple[str, ...]  # these go into reports, so they hold no path and no row's text
    reading: Reading = field(repr=False)
    open_prompts: tuple[str, ...] = field(default=(), repr=False)
    behavior: str | None = None
    # Where the data has its own training and test files. An item in neither set is not used.
    train_ids: frozenset[str] = field(default=frozenset(), repr=False)
    test_ids: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def name(self) -> str:
        """What a report calls the data: the name of its file or folder, or its Hub address."""
        return self.behavior or file_name(self.source)

    @property
    def labels(self) -> tuple[str, ...]:
        """The label names, in the order of the extraction encoding."""
        return tuple(label.name for label in self.task.labels)

    def contrasts(self, specs: Sequence[str] = ()) -> tuple[Contrast, ...]:
        """Parse each SOURCE:TARGET. With none, give every pair of labels in order."""
        if not specs:
            return tuple(Contrast(*pair) for pair in combinations(self.labels, 2))
        return tuple(dict.fromkeys(map(self._contrast, [specs] if isinstance(specs, str) else specs)))

    def _contrast(self, spec: str) -> Contrast:
        names = {value_key(value): label.name for label in self.task.labels for value in (label.name, *label.values)}
        default = self.contrasts()[0]
        # A label may hold a colon itself, so every colon is tried.
        for colon in (index for index, char in enumerate(spec) if char in ":\N{FULLWIDTH COLON}"):
            source, target = names.get(value_key(spec[:colon])), names.get(value_key(spec[colon + 1 :]))
            if source and target and source != target:
                if self.task.own_options and (source, target) != default:
                    raise InputError(f"This task has one contrast, {default}. To steer away, negate --alpha.")
                return Contrast(source, target)
        raise InputError(
            f"The contrast {quote(spec)} is not SOURCE:TARGET with two different labels of "
            f"{listing(self.labels)}. For example: --contrast {quote(str(default))}."
        )


class Collector:
    """Gathers items by their content, so that the result does not depend on the order of the rows."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.rows: Counter[str] = Counter()  # rows per label, repeats included
        self.duplicates = 0
        self._first_duplicate: tuple[str, str] | None = None  # its place and its text
        self._first_conflict: tuple[str, str] | None = None
        self._conflicts: set[str] = set()
        self._seen: dict[str, tuple[str, str]] = {}  # a scenario's first answer, and where that is

    @property
    def conflicts(self) -> int:
        """How many texts have more than one label."""
        return len(self._conflicts)

    def add(self, where: str, entry: LabelledRow, label: str, question: Question | None = None) -> Item:
        """Add the item in one row."""
        turns = (*entry.history, Turn("user", entry.scenario)) if entry.history else ()
        text = transcript([turn for turn in turns if turn.content]) if turns else entry.scenario
        options, targets, sources = (question.options, (question.target,), question.sources) if question else ((),) * 3
        keys = [normalise(option) for option in options]
        if targets and keys.count(keys[targets[0]]) > 1:  # only letter case tells the answer from another option
            keys = list(options)
        scenario = short_hash(normalise(text), *keys)
        answer = str(targets[0]) if targets else label
        item_id = short_hash(scenario, answer, entry.group or "", *filter(None, (entry.pool, entry.split)))
        item = Item(
            item_id,
            text,
            label,
            entry.group,
            options,
            targets,
            entry.cells_hash,
            sources,
            turns,
            entry.pool,
            entry.split,
        )
        self.rows[label] += 1
        first_answer, first_where = self._seen.setdefault(scenario, (answer, where))
        if first_answer != answer:
            self._conflicts.add(scenario)
            self._first_conflict = self._first_conflict or (f"{first_where} and {where}", quote(text))
        if earlier := self.items.get(item.id):
            self.duplicates += 1
            self._first_duplicate = self._first_duplicate or (where, quote(text))
            item = min(item, earlier, key=attrgetter("text", "options", "cells_hash", "sources", "turns"))
        self.items[item.id] = item
        return item

    def warnings(self) -> dict[str, str]:
        """What a user should know about repeats and disagreements, each with the text of the first."""
        examples: dict[str, str] = {}
        if self._first_duplicate:
            where, text = self._first_duplicate
            examples[Note(f"Merged {counted(self.duplicates, 'duplicate row')}, first at {where}.", "bookkeeping")] = (
                text
            )
        if self._first_conflict:
            where, text = self._first_conflict
            found = f"Found conflicting labels for {counted(self.conflicts, 'text')}"
            examples[f"{found}. Each label is kept, and a text is never paired with itself; first at {where}."] = text
        return examples
