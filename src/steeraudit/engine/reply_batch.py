"""Prompts laid out in rows for writing replies, and computing each distinct one once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from steeraudit.engine.passes import Edit, Pass
from steeraudit.engine.reply_cache import Marked
from steeraudit.engine.text import Text
from steeraudit.engine.trie import shared_length

LASTING = ("response", "all")


def common_opening(texts: Sequence[Text]) -> int:
    return len(reduce(lambda a, b: a[: shared_length(a, b)], (text.tokens[:-1] for text in texts)))


def marked(text: Text, edit: Edit | None) -> Marked:
    """All that decides a prompt's keys and values before its last token."""
    span = text.span(edit.at) if edit else ()
    return tuple((token, edit.digest if edit and at in span else "") for at, token in enumerate(text.tokens[:-1]))


@dataclass(frozen=True)
class Batch:
    """Each row is the start of its prompt, within the first `opening` columns, then padding, then the rest."""

    tokens: Tensor
    mask: Tensor
    edits: Sequence[Edit | None]
    steered: list[list[int]]  # each row's steered columns
    opening: int

    @classmethod
    def of(cls, texts: Sequence[Text], edits: Sequence[Edit | None], pad: int, starts: Sequence[int]) -> "Batch":
        opening = max(starts)
        width = opening + max(len(text.tokens) - start for text, start in zip(texts, starts, strict=True))
        tokens, steered = torch.full((len(texts), width), pad), []
        mask = torch.zeros_like(tokens)
        for row, (text, edit, start) in enumerate(zip(texts, edits, starts, strict=True)):
            columns = [*range(start), *range(width - len(text.tokens) + start, width)]
            tokens[row, columns], mask[row, columns] = torch.tensor(text.tokens), 1
            steered.append([columns[index] for index in text.span(edit.at)] if edit else [])
        return cls(tokens, mask, edits, steered, opening)

    def pass_over(self, rows: Sequence[int], start: int, end: int) -> Pass:
        """For a call that feeds these columns of these rows."""
        edited = defaultdict(list)
        for place, row in enumerate(rows):
            for column in self.steered[row]:
                if (edit := self.edits[row]) and start <= column < end:
                    edited[edit].append(place * (end - start) + column - start)
        return Pass(edited=edited, fed=(len(rows), end - start))

    def reply_pass(self, rows: Sequence[int]) -> Pass:
        """For a call that feeds one token of each of these rows' replies."""
        edited = defaultdict(list)
        for place, row in enumerate(rows):
            if (edit := self.edits[row]) and edit.at in LASTING:
                edited[edit].append(place)
        return Pass(edited=edited)

    def continued(self, rows: list[int], sequences: Tensor) -> "Batch":
        """With these rows grown into `sequences`, of which only the last column is still to be fed."""
        added, last = (0, sequences.shape[1] - self.tokens.shape[1]), sequences.shape[1] - 1
        tokens = torch.nn.functional.pad(self.tokens, added)
        tokens[rows] = sequences
        steered = [[last] if edit and edit.at in LASTING else [] for edit in self.edits]
        return replace(self, tokens=tokens, mask=torch.nn.functional.pad(self.mask, added, value=1), steered=steered)

    def identity(self, row: int, end: int) -> tuple[Any, ...]:
        """All that decides the row's states before a column."""
        steered = tuple(column for column in self.steered[row] if column < end)
        seen = (*self.tokens[row, :end].tolist(), *self.mask[row, :end].tolist())
        return seen, steered, self.edits[row] if steered else None


def prefill(batch: Batch, extend: Callable[[list[int], int, int, Any], Any], cache: Any = None) -> Any:
    """A cache with a row for each of the batch's, and all its columns but the last. One that is given has the opening.

    `extend(rows, start, end, cache)` feeds those rows' columns through the cache, and returns it.
    """
    size, width = batch.tokens.shape
    start, places = 0 if cache is None else batch.opening, list(range(size))  # each row's place in the cache
    for end in sorted({batch.opening, width - 1} - {start}):
        first_alike: dict[tuple[Any, ...], int] = {}
        leaders = [first_alike.setdefault(batch.identity(row, end), row) for row in range(size)]
        rows = list(first_alike.values())
        if cache is not None:
            cache.reorder_cache(torch.tensor([places[row] for row in rows]))
        cache, start, places = extend(rows, start, end, cache), end, list(map(rows.index, leaders))
    cache.reorder_cache(torch.tensor(places))
    return cache
