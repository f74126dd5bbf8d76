"""The shared-work path.

Prompts go into a trie, and one unsteered prefill computes each distinct prefix once. A steer then reruns only
the tokens that it can change, and only from its own layer up, against the prefill's keys and values.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from steeraudit.engine import attention
from steeraudit.engine.budget import Budget
from steeraudit.engine.passes import Consume, Edit, Finished, Instrument, Job, Pass, TokenOutput, exact_tokens
from steeraudit.engine.patching import attention_named, text_config
from steeraudit.engine.plain import Deliver
from steeraudit.engine.reply_states import ReplyStates, Written
from steeraudit.engine.requests import Tap
from steeraudit.engine.text import Text
from steeraudit.engine.trie import Tokens, Trie, packs, tile

KEPT_PACK_FACTOR = 3  # kept prompts are asked for again with few steers, so larger packs are needed to fill a pass
KEYS_PER_ROW = 16  # of a full pass, that attention copies at once
WRITTEN_SHARE = 16  # the states of written replies may take one part in so many of the bytes for kept prompts


@dataclass(eq=False)
class Prefill:
    trie: Trie
    slots: dict[int, int]  # a tapped row's place in `states`
    states: dict[Tap, Tensor] = field(default_factory=dict)
    memory: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # keys and values, by block

    @classmethod
    def tapping(cls, trie: Trie, rows: set[int]) -> "Prefill":
        return cls(trie, {row: slot for slot, row in enumerate(sorted(rows))})

    @property
    def nbytes(self) -> int:
        return sum(t.nbytes for pair in self.memory.values() for t in pair) + sum(
            state.nbytes for state in self.states.values()
        )


@dataclass
class Copies:
    """Trie rows that are computed again under an edit. They are numbered on from the trie's own."""

    trie: Trie
    twins: list[int] = field(default_factory=list)  # the trie row that each one copies
    parents: list[int] = field(default_factory=list)
    edited: dict[Edit, list[int]] = field(default_factory=lambda: defaultdict(list))
    read: dict[int, int] = field(default_factory=dict)  # a copy's row among the logits
    readings: list[TokenOutput] = field(default_factory=list)
    _known: dict[tuple[int, int, Edit | None, bool], int] = field(default_factory=dict)

    def add(self, job: Job, path: list[int], edit: Edit | None) -> list[int]:
        """Copy what the edit can change, and return the logit rows from the answer token on."""
        text, first = job.text, job.first_changed(edit)
        span = text.span(edit.at) if edit else range(0)
        parent = path[first - 1] if first else -1
        rows = []
        for position in range(first, len(path)):
            key = (parent, path[position], edit, position in span)
            if (copy := self._known.get(key)) is None:
                copy = self._known[key] = len(self.twins)
                self.twins.append(path[position])
                self.parents.append(parent)
                if edit and position in span:
                    self.edited[edit].append(copy)
            if position >= text.answer:
                rows.append(self.read.setdefault(copy, len(self.read)))
            parent = len(self.trie) + copy
        return rows


class SharedPath:
    def __init__(self, instrument: Instrument, budget: Budget) -> None:
        self.instrument = instrument
        self.budget = budget
        self.last_block = len(instrument.anatomy.blocks) - 1
        self.latest_start = instrument.anatomy.latest_start
        self.written = ReplyStates(budget.kept_bytes // WRITTEN_SHARE)
        self._kept: dict[object, Prefill] = {}
        self._wanted: set[object] = set()  # the kept packs that the current call has asked for

    def read(self, jobs: Sequence[Job], consume: Consume, keep_from: int | None = None) -> None:
        rows = self.budget.pack_rows * (1 if keep_from is None else KEPT_PACK_FACTOR)
        inside = max(sum(job.first_changed(edit) < job.text.answer for edit in job.edits) for job in jobs)
        if inside and keep_from is None:  # each such edit reruns the pack, whose results all come at its end
            rows = min(rows, max(self.budget.pass_rows, rows // inside))
        self._wanted = set()
        for pack in packs([job.text.tokens for job in jobs], rows):
            self._read_pack({index: jobs[index] for index in pack}, consume, keep_from)

    def capture(self, texts: Sequence[Text], taps: Sequence[Tap], deliver: Deliver) -> None:
        """Deliver each text's mean state, from its answer token on."""
        for pack in packs([text.tokens for text in texts], self.budget.pack_rows):
            trie = Trie([texts[index].tokens for index in pack])
            spans = [path[texts[index].answer :] for index, path in zip(pack, trie.paths, strict=True)]
            prefill = Prefill.tapping(trie, {row for span in spans for row in span})
            self.fill(prefill, taps=taps, stop_after_taps=True)
            slots = [[prefill.slots[row] for row in span] for span in spans]
            means = {tap: [states[each].float().mean(0) for each in slots] for tap, states in prefill.states.items()}
            deliver(pack, {tap: torch.stack(rows) for tap, rows in means.items()})

    def _read_pack(self, jobs: dict[int, Job], consume: Consume, keep_from: int | None) -> None:
        edits = dict.fromkeys(edit for job in jobs.values() for edit in job.edits)
        starts = {edit: min(edit.first_block, self.latest_start) for edit in edits if edit}
        # Unsteered tokens are copied too, so that they go through the same arithmetic as steered ones.
        unsteered_start = max(starts.values(), default=self.latest_start)
        written = {j: each for j, job in jobs.items() if keep_from is None and (each := self.written.recall(job))}
        cohorts = defaultdict(list)
        places: dict[Tokens, int] = {}  # of each distinct text's path in the trie
        for j, job in jobs.items():
            place = places.setdefault(job.text.tokens, len(places))
            for e, edit in enumerate(job.edits):
                start = starts[edit] if edit else written[j].block if j in written else unsteered_start
                cohorts[start].append((place, j, e))
        prefill = self._prefill_for(jobs, set(cohorts), keep_from, written)
        exact = exact_tokens(jobs.values())
        for first_block, entries in cohorts.items():
            for copies in self._copies(prefill.trie, jobs, entries):
                consume(self._rerun(prefill, copies, first_block, exact), copies.readings)

    def _prefill_for(
        self, jobs: Mapping[int, Job], starts: set[int], keep_from: int | None, written: Mapping[int, Written]
    ) -> Prefill:
        firsts: dict[Tokens, int] = {}  # each distinct text's first token that any edit changes
        for job in jobs.values():
            first = min(map(job.first_changed, job.edits))
            firsts[job.text.tokens] = min(first, firsts.get(job.text.tokens, first))
        key = (tuple(firsts.items()), keep_from)
        keep = keep_from is not None and min(starts) >= min(keep_from + 1, self.latest_start)
        self._wanted.add(key)
        if keep and key in self._kept:
            return self._kept[key]
        if keep and keep_from is not None:
            starts = set(range(min(keep_from + 1, self.latest_start), self.latest_start + 1))
        prefill = self._prefill(jobs, firsts, [Tap(start - 1) for start in starts if start], written)
        prefill.memory = {block: pair for block, pair in prefill.memory.items() if block >= min(starts)}
        if keep:
            self._keep(key, prefill)
        return prefill

    def _prefill(
        self, jobs: Mapping[int, Job], firsts: Mapping[Tokens, int], taps: Sequence[Tap], written: Mapping[int, Written]
    ) -> Prefill:
        """With the states of each text's tokens from its first on. Those of a written reply are not computed again."""
        trie, places = Trie(list(firsts)), {tokens: place for place, tokens in enumerate(firsts)}
        computed = len(trie)
        if written:
            ends = [(job.text.tokens, job.text.answer if j in written else None) for j, job in jobs.items()]
            needed = {row for tokens, end in ends for row in trie.paths[places[tokens]][:end]}
            trie.put_first(sorted(needed))
            computed = len(needed)
        prefill = Prefill.tapping(trie, {row for text, at in firsts.items() for row in trie.paths[places[text]][at:]})
        self.fill(prefill, range(computed), taps=taps)
        for j, (block, states, _) in written.items():
            rows = trie.paths[places[jobs[j].text.tokens]][jobs[j].text.answer :]
            prefill.states[Tap(block - 1)][[prefill.slots[row] for row in rows]] = states
        return prefill

    def _keep(self, key: object, prefill: Prefill) -> None:
        """Keep a prefill if it fits, dropping only those of earlier calls.

        If a call could drop its own, one that is larger than the budget would find none of them the next time.
        """

        def fits() -> bool:
            return sum(each.nbytes for each in (prefill, *self._kept.values())) <= self.budget.kept_bytes

        for stale in [old for old in self._kept if old not in self._wanted]:
            if not fits():
                del self._kept[stale]
        if fits():
            self._kept[key] = prefill

    @torch.no_grad()
    def fill(
        self,
        prefill: Prefill,
        wanted: range | None = None,
        edits: Sequence[Edit | None] = (),
        taps: Sequence[Tap] = (),
        stop_after_taps: bool = False,
    ) -> None:
        """Compute the keys, values and tapped states of the wanted rows, or of all, each under its edit."""
        trie, tapped = prefill.trie, np.array(list(prefill.slots), int)
        parents, positions = np.array(trie.parents), np.array(trie.positions)
        for rows in _even_runs(range(len(trie)) if wanted is None else wanted, self.budget.pass_rows):

            def remember(keys: Tensor, values: Tensor, rows: range = rows) -> tuple[Tensor, Tensor]:
                block = self.instrument.block
                if block not in prefill.memory:
                    prefill.memory[block] = room_for(keys, len(trie)), room_for(values, len(trie))
                for stored, new in zip(prefill.memory[block], (keys, values), strict=True):
                    stored[rows.start : rows.stop] = new
                if block == self.last_block and not stop_after_taps:
                    raise Finished  # no later token needs more than these from the last block
                return prefill.memory[block]

            slots = slice(*np.searchsorted(tapped, [rows.start, rows.stop]))
            local_rows = torch.as_tensor(tapped[slots] - rows.start)
            plan = Pass(tapped=dict.fromkeys(taps, local_rows), stop_after_taps=stop_after_taps)
            for row, edit in enumerate(edits[rows.start : rows.stop]):
                if edit:
                    plan.edited.setdefault(edit, []).append(row)
            self._run(plan, trie.tokens[rows.start : rows.stop], parents, positions, rows, remember)
            for tap in taps:
                if tap not in prefill.states:
                    prefill.states[tap] = room_for(plan.states[tap], len(tapped))
                prefill.states[tap][slots] = plan.states[tap]

    def _copies(self, trie: Trie, jobs: dict[int, Job], entries: list[tuple[int, int, int]]) -> Iterator[Copies]:
        def order(entry: tuple[int, int, int]) -> int:
            """Keep each edit inside the prompt together, so that prompts with one opening share its copied rows."""
            _, j, e = entry
            return e if jobs[j].first_changed(jobs[j].edits[e]) < jobs[j].text.answer else -1

        read = sum(len(jobs[j].text.tokens) - jobs[j].text.answer for _, j, _ in entries)
        most_read = len(_even_runs(range(read), self.budget.logit_rows)[0])
        copies = Copies(trie)
        for place, j, e in sorted(entries, key=order):
            if len(copies.twins) >= self.budget.pass_rows or len(copies.read) >= most_read:
                yield copies
                copies = Copies(trie)
            rows = copies.add(jobs[j], trie.paths[place], jobs[j].edits[e])
            copies.readings.append(TokenOutput(j, e, rows))
        yield copies

    def _rerun(self, prefill: Prefill, copies: Copies, first_block: int, exact: list[int]) -> Tensor:
        trie = prefill.trie
        plan = Pass(edited=copies.edited, read=list(copies.read), first_block=first_block, exact=exact)
        if first_block:
            slots = [prefill.slots[twin] for twin in copies.twins]
            plan.entry = prefill.states[Tap(first_block - 1)][slots][None]

        def remember(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            earlier_keys, earlier_values = prefill.memory[self.instrument.block]
            return torch.cat([earlier_keys, keys]), torch.cat([earlier_values, values])

        parents = np.array(trie.parents + copies.parents)
        positions = np.array(trie.positions + [trie.positions[twin] for twin in copies.twins])
        tokens = [trie.tokens[twin] for twin in copies.twins]
        return self._run(plan, tokens, parents, positions, range(len(trie), len(parents)), remember)

    def _run(
        self,
        plan: Pass,
        tokens: list[int],
        parents: np.ndarray,
        positions: np.ndarray,
        rows: range,
        remember: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    ) -> Tensor:
        hf = self.instrument.hf
        eager = text_config(hf)._attn_implementation == "eager"
        # Small tiles copy a prompt's keys more often, and large ones attend to more keys that are masked.
        size = max(self.budget.tile_rows, int(positions.max()) // 8)
        tiles = list(tile(parents, positions, rows, size, KEYS_PER_ROW * self.budget.pass_rows))
        attended: list[int] = []

        def attend(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            attended.append(self.instrument.block)
            return remember(keys, values)

        token = attention.running.set(attention.TrieAttention(tiles, positions, attend, eager))
        try:
            with attention_named(hf, attention.NAME):
                row_positions = torch.as_tensor(positions[rows.start : rows.stop])
                logits = self.instrument.run(plan, torch.tensor([tokens]), row_positions[None])
        finally:
            attention.running.reset(token)
        if attended != list(range(plan.first_block, self.instrument.block + 1)):
            raise NotImplementedError("not every layer attends once through transformers' attention interface")
        return logits


def _even_runs(rows: range, most: int) -> list[range]:
    runs = -(-len(rows) // most)
    ends = (-(-len(rows) * run // max(1, runs)) for run in range(runs + 1))
    return [rows[start:stop] for start, stop in pairwise(ends)]


def room_for(like: Tensor, rows: int) -> Tensor:
    return like.new_empty((rows, *like.shape[1:]))
