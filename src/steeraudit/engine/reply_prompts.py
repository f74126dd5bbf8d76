"""A batch of replies: its prompts in rows, which tokens each pass steers, and the cache that it starts from.

A conversation's prompts are kept from turn to turn. The last reply is still read again, since a steer that starts at
the reply no longer changes it once it is part of a prompt.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from steeraudit.engine.passes import Edit, Pass
from steeraudit.engine.reply_cache import GroupedLayer, Groups
from steeraudit.engine.shared import Prefill, SharedPath, room_for
from steeraudit.engine.text import Text
from steeraudit.engine.trie import Trie, shared_length

LASTING = ("response", "all")
Marked = tuple[tuple[int, str], ...]  # tokens, each with the digest of any steer that changes it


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


class Kept(NamedTuple):
    prefill: Prefill
    path: list[int]


class ReplyPrompts:
    def __init__(self, path: SharedPath, after: "ReplyPrompts | None" = None) -> None:
        """With `after`, the turn before, it builds on that turn's prompts and keeps its own, in half of the budget."""
        self.path = path
        self.kept: dict[Marked, Kept] = {}
        self._earlier = after.kept if after else {}
        self._order = sorted(self._earlier)
        self._spare_bytes = path.budget.kept_bytes // 2 if after else 0

    def cache(self, texts: Sequence[Text], edits: Sequence[Edit | None], grouped: bool) -> DynamicCache:
        """A row for each text, padded on the left, with all but its last token. `grouped` rows share their copy."""
        prompts = list(map(_marked, texts, edits))
        distinct = sorted(set(prompts))
        prefill = self._prefill(distinct, {edit.digest: edit for edit in edits if edit})
        paths, width = dict(zip(distinct, prefill.trie.paths, strict=True)), max(map(len, prompts))
        if prefill.nbytes <= self._spare_bytes:
            self._spare_bytes -= prefill.nbytes
            self.kept |= {prompt: Kept(prefill, path) for prompt, path in paths.items()}
        rows = torch.tensor([[0] * (width - len(prompt)) + paths[prompt] for prompt in prompts])
        cache = DynamicCache(config=self.path.instrument.hf.config)
        groups = Groups.of(prompts)
        for block, layer in enumerate(cache.layers):  # blocks that reuse an earlier one's keys have no layer
            if grouped and type(layer) is DynamicLayer:
                held = (part[rows[groups.leaders]].transpose(1, 2) for part in prefill.memory[block])
                cache.layers[block] = GroupedLayer(layer, groups, *held)
            else:
                keys, values = (part[rows.to(part.device)].transpose(1, 2) for part in prefill.memory[block])
                cache.update(keys, values, block)
        return cache

    def _prefill(self, prompts: Sequence[Marked], edits: dict[str, Edit]) -> Prefill:
        trie = Trie(prompts)
        known: dict[int, tuple[Prefill, int]] = {}  # where each row was computed before
        for prompt, path in zip(prompts, trie.paths, strict=True):
            if self._order:
                length, kept = self._nearest(prompt)
                known |= {row: (kept.prefill, old) for row, old in zip(path[:length], kept.path, strict=False)}
        trie.put_first(list(known))
        marks: Any = trie.tokens
        trie.tokens, prefill = [token for token, _ in marks], Prefill(trie, {})
        _copy(list(known.values()), prefill)
        self.path.fill(prefill, range(len(known), len(trie)), edits=[edits.get(digest) for _, digest in marks])
        return prefill

    def _nearest(self, prompt: Marked) -> tuple[int, Kept]:
        place = bisect(self._order, prompt)
        length, other = max((shared_length(prompt, each), each) for each in self._order[max(0, place - 1) : place + 1])
        return length, self._earlier[other]


def _marked(text: Text, edit: Edit | None) -> Marked:
    span = text.span(edit.at) if edit else ()
    return tuple((token, edit.digest if edit and at in span else "") for at, token in enumerate(text.tokens[:-1]))


def _copy(sources: Sequence[tuple[Prefill, int]], into: Prefill) -> None:
    """Give the first rows the keys and values of these rows of earlier prefills."""
    moves: dict[Prefill, list[tuple[int, int]]] = defaultdict(list)
    for row, (prefill, old) in enumerate(sources):
        moves[prefill].append((row, old))
    for prefill, pairs in moves.items():
        rows, olds = map(list, zip(*pairs, strict=True))
        for block, (keys, values) in prefill.memory.items():
            if block not in into.memory:
                into.memory[block] = room_for(keys, len(into.trie)), room_for(values, len(into.trie))
            into.memory[block][0][rows], into.memory[block][1][rows] = keys[olds], values[olds]
