"""Prompts laid out in rows for writing replies, and which of their tokens each pass steers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from steeraudit.engine.passes import Edit, Pass
from steeraudit.engine.text import Text

LASTING = ("response", "all")


@dataclass(frozen=True)
class Batch:
    """Each row is a prompt, padded on the left."""

    tokens: Tensor
    mask: Tensor
    edits: Sequence[Edit | None]
    steered: list[list[int]]  # each row's steered columns

    @classmethod
    def of(cls, texts: Sequence[Text], edits: Sequence[Edit | None], pad: int) -> "Batch":
        width = max(len(text.tokens) for text in texts)
        tokens, steered = torch.full((len(texts), width), pad), []
        mask = torch.zeros_like(tokens)
        for row, (text, edit) in enumerate(zip(texts, edits, strict=True)):
            start = width - len(text.tokens)
            tokens[row, start:], mask[row, start:] = torch.tensor(text.tokens), 1
            steered.append([start + index for index in text.span(edit.at)] if edit else [])
        return cls(tokens, mask, edits, steered)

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

    def distinct(self) -> tuple[list[int], list[int]]:
        """The first of the rows with the same states before the last column, and each row's place among those."""
        firsts: dict[tuple[Any, ...], int] = {}
        leaders = []
        for row, edit in enumerate(self.edits):
            steered = tuple(column for column in self.steered[row] if column < self.tokens.shape[1] - 1)
            seen = (*self.tokens[row, :-1].tolist(), *self.mask[row, :-1].tolist())
            leaders.append(firsts.setdefault((seen, steered, edit if steered else None), row))
        rows = list(firsts.values())
        return rows, list(map(rows.index, leaders))
