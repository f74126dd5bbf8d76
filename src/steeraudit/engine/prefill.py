"""A batch's prompts into a key-value cache, with each part computed once for all the rows that it is the same in.

A steer that starts at the reply leaves the prompt as it is, so one pass serves every such steer. Under a steer on
every token, prompts still share their opening, which is the chat template's system message.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from steeraudit.engine.passes import Edit, Pass
from steeraudit.engine.text import Text
from steeraudit.engine.trie import shared_length


@dataclass(frozen=True)
class Batch:
    """Each row is the `opening` tokens that all share, then padding, then the rest of its prompt."""

    tokens: Tensor
    mask: Tensor
    edits: Sequence[Edit | None]
    steered: list[list[int]]  # each row's steered columns
    opening: int

    @classmethod
    def of(cls, texts: Sequence[Text], edits: Sequence[Edit | None], pad: int, share_opening: bool) -> "Batch":
        starts = (text.tokens[:-1] for text in texts)
        opening = len(reduce(lambda a, b: a[: shared_length(a, b)], starts)) if share_opening else 0
        width = max(len(text.tokens) for text in texts)
        tokens, steered = torch.full((len(texts), width), pad), []
        mask = torch.zeros_like(tokens)
        for row, (text, edit) in enumerate(zip(texts, edits, strict=True)):
            columns = [*range(opening), *range(width - len(text.tokens) + opening, width)]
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
        return Pass(edited=edited)

    def identity(self, row: int, end: int) -> tuple[Any, ...]:
        """All that decides the row's states before a column."""
        steered = tuple(column for column in self.steered[row] if column < end)
        seen = (*self.tokens[row, :end].tolist(), *self.mask[row, :end].tolist())
        return seen, steered, self.edits[row] if steered else None


def cache_among(values: Iterable[Any]) -> Any:
    """By its type, since its name differs between models and between versions of transformers."""
    return next((value for value in values if isinstance(value, Cache)), None)


def prefill(batch: Batch, extend: Callable[[list[int], int, int, Any], Any]) -> tuple[Any, int]:
    """A cache with a row for each of the batch's, and how many columns it holds: all but the last.

    `extend(rows, start, end, cache)` feeds those rows' columns through the cache, and returns it.
    """
    size, width = batch.tokens.shape
    cache, start, places = None, 0, [0] * size  # each row's place in the cache
    for end in sorted({batch.opening, width - 1} - {0}):
        first_alike: dict[tuple[Any, ...], int] = {}
        leaders = [first_alike.setdefault(batch.identity(row, end), row) for row in range(size)]
        rows = list(first_alike.values())
        if cache is not None:
            cache.reorder_cache(torch.tensor([places[row] for row in rows]))
        cache, start, places = extend(rows, start, end, cache), end, list(map(rows.index, leaders))
    if cache is not None:
        cache.reorder_cache(torch.tensor(places))
    return cache, start
