"""Gathering items: each once, with an account of the repeats and the disagreements."""

from collections import Counter
from operator import attrgetter

from steeraudit.tasks.cells import transcript
from steeraudit.tasks.items import Item, Turn
from steeraudit.tasks.questions import Question
from steeraudit.tasks.rows import Entry
from steeraudit.tasks.text import counted, normalise, quote, short_hash


class Collector:
    """Items by content, so that the result does not depend on the order of the rows."""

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

    def add(self, where: str, entry: Entry, label: str, question: Question | None = None) -> Item:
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
        examples = {}
        if self._first_duplicate:
            where, text = self._first_duplicate
            examples[f"Merged {counted(self.duplicates, 'duplicate row')}, first at {where}."] = text
        if self._first_conflict:
            where, text = self._first_conflict
            found = f"Found conflicting labels for {counted(self.conflicts, 'text')}"
            examples[f"{found}. Each label is kept, and a text is never paired with itself; first at {where}."] = text
        return examples
