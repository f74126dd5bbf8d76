"""The cache that a batch of replies starts from, computed on a trie: each distinct prefix once, and no padding.

A conversation's prompts are kept from turn to turn. The last reply is still read again, since a steer that starts at
the reply no longer changes it once it is part of a prompt.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache, DynamicLayer

from steeraudit.engine.passes import Edit
from steeraudit.engine.reply_cache import GroupedLayer, Groups
from steeraudit.engine.shared import Prefill, SharedPath, room_for
from steeraudit.engine.text import Text
from steeraudit.engine.trie import Trie, shared_length

Marked = tuple[tuple[int, str], ...]  # tokens, each with the digest of any steer that changes it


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
