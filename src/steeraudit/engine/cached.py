"""The cached path, for models that cannot run on a trie: recurrent and hybrid ones, for the most part.

A prompt is computed once, up to the first token that a steer changes. Every steer then goes on from a copy of the
model's own cache, in one batch, and only from its own layer up.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from transformers import DynamicCache, DynamicLayer

from steeraudit.engine.budget import Budget
from steeraudit.engine.passes import Consume, Edit, Instrument, Job, Pass, Past
from steeraudit.engine.plain import PlainPath, batch_pass
from steeraudit.engine.requests import Tap
from steeraudit.engine.trie import Tokens

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)
FEWEST_CACHED = 4  # a shorter opening is computed again, which costs less than copying its cache


class EditedText(NamedTuple):
    """One text under one edit, with their places among the jobs."""

    job: int
    edit: int
    tokens: Tokens
    change: Edit | None


@dataclass(frozen=True)
class Openings:
    """The first `length` tokens of some texts, and the model's cache after them."""

    length: int
    rows: dict[Tokens, int]  # each one's row in the cache
    past: Past | None


class CachedPath(PlainPath):
    """Without `skips_blocks`, a steer runs through the blocks below its layer too.

    With `one_token`, the cache is used only where a single token follows it.
    """

    def __init__(self, instrument: Instrument, budget: Budget, *, skips_blocks: bool, one_token: bool) -> None:
        super().__init__(instrument, budget)
        self.one_token = one_token
        self.fewest_fed = 2 if single_steps_differ(instrument) else 1
        self.latest_start = instrument.anatomy.latest_start if skips_blocks else 0

    def read(self, jobs: Sequence[Job], consume: Consume, keep_from: int | None = None) -> None:
        if torch.is_grad_enabled():  # caches are updated in place, which autograd cannot follow
            super().read(jobs, consume)
            return
        entries = [
            EditedText(j, e, job.text.tokens, edit) for j, job in enumerate(jobs) for e, edit in enumerate(job.edits)
        ]

        def cached_length(entry: EditedText) -> int:
            first = min(jobs[entry.job].first_changed(entry.change), len(entry.tokens) - self.fewest_fed)
            return 0 if first < FEWEST_CACHED or (self.one_token and first + 1 < len(entry.tokens)) else first

        for answer, alike in _grouped(entries, lambda entry: jobs[entry.job].text.answer).items():
            by_prompt = _grouped(alike, lambda entry: entry.tokens[: jobs[entry.job].text.answer])
            for prompts in _pieces(list(by_prompt.values()), self.budget.pass_rows // (answer + 1)):
                for length, chosen in _grouped(_joined(prompts), cached_length).items():
                    self._read_from(self._prefill(chosen, length), jobs, chosen, consume)

    def _prefill(self, entries: list[EditedText], length: int) -> Openings:
        distinct = list(dict.fromkeys(entry.tokens[:length] for entry in entries))
        past = self.instrument.prefill(torch.tensor(distinct)) if length else None
        return Openings(length, {tokens: row for row, tokens in enumerate(distinct)}, past)

    def _read_from(self, openings: Openings, jobs: Sequence[Job], entries: list[EditedText], consume: Consume) -> None:
        for length, alike in _grouped(entries, lambda entry: len(entry.tokens)).items():
            reads = length - jobs[alike[0].job].text.answer
            most = min(self.budget.pass_rows // (length - openings.length), self.budget.logit_rows // reads)
            by_text = list(_grouped(alike, lambda entry: entry.tokens).values())
            for texts in _pieces(by_text, min(most, self._rows_that_fit(openings, 0))):
                self._read_texts(openings, jobs, _joined(texts), most, consume)

    def _read_texts(
        self, openings: Openings, jobs: Sequence[Job], entries: list[EditedText], most: int, consume: Consume
    ) -> None:
        """Read texts of one length, at most `most` rows to a pass."""
        starts = {entry.change: min(entry.change.first_block, self.latest_start) for entry in entries if entry.change}
        # Unsteered rows join a steer's batch, so that they go through the same arithmetic.
        unsteered_start = max(starts.values(), default=0)
        cohorts = _grouped(entries, lambda entry: starts[entry.change] if entry.change else unsteered_start)
        texts = list(dict.fromkeys(entry.tokens for entry in entries))
        states = self._unsteered_states(openings, texts, [Tap(block - 1) for block in cohorts if block])
        for first_block, cohort in cohorts.items():
            for batch in _pieces(cohort, min(most, self._rows_that_fit(openings, first_block))):
                plan, readings = batch_pass(jobs, [(entry.job, entry.edit) for entry in batch], openings.length)
                if first_block:
                    plan.first_block = first_block
                    plan.entry = states[Tap(first_block - 1)][[texts.index(entry.tokens) for entry in batch]]
                consume(self._go_on(openings, [entry.tokens for entry in batch], plan), readings)

    def _unsteered_states(self, openings: Openings, texts: list[Tokens], taps: list[Tap]) -> dict[Tap, Tensor]:
        """[text, token, hidden] at each tap, for the tokens after the opening."""
        if not taps:
            return {}
        rows = torch.arange(len(texts) * (len(texts[0]) - openings.length))
        plan = Pass(tapped=dict.fromkeys(taps, rows), stop_after_taps=True)
        self._go_on(openings, texts, plan)
        return {tap: states.unflatten(0, (len(texts), -1)) for tap, states in plan.states.items()}

    def _go_on(self, openings: Openings, texts: list[Tokens], plan: Pass) -> Tensor:
        tokens = torch.tensor([text[openings.length :] for text in texts])
        past = openings.past
        if past is not None:
            rows = [openings.rows[text[: openings.length]] for text in texts]
            past = past._replace(cache=_copied(past.cache, rows, self._idle_layers(past.cache, plan.first_block)))
        return self.instrument.run(plan, tokens, past=past)

    def _idle_layers(self, cache: Any, first_block: int) -> int:
        """How many of the cache's first layers a pass from this block leaves alone."""
        by_block = type(cache) is DynamicCache and len(cache.layers) >= len(self.instrument.anatomy.blocks)
        return first_block if by_block else 0

    def _rows_that_fit(self, openings: Openings, first_block: int) -> int:
        """A recurrent state is large however short the text, so copies of the cache are limited by their bytes."""
        if openings.past is None:
            return self.budget.pass_rows
        cache = openings.past.cache
        layers = getattr(cache, "layers", [])[self._idle_layers(cache, first_block) :]
        held = tree_leaves([vars(part) for part in (cache, *layers)])
        size = sum(each.nbytes for each in held if isinstance(each, Tensor))
        return self.budget.copied_bytes * len(openings.rows) // max(1, size)


def single_steps_differ(instrument: Instrument) -> bool:
    """Whether a Mamba-2 layer limits its time step, as Zamba2's do. transformers drops the limit for a single token.

    Few tokens reach the limit, so a comparison on a short text can miss it.
    """
    limits = (getattr(module, "time_step_limit", None) for module in instrument.hf.modules())
    return any(limit and tuple(limit) != (0, torch.inf) for limit in limits)


def _copied(cache: Any, rows: list[int], idle: int) -> Any:
    """A cache with these rows of the given one. Its first `idle` layers are the given one's, and are not copied."""
    unused = cache.layers[:idle] if idle else []
    twin = copy.deepcopy(cache, {id(layer): DynamicLayer() for layer in unused})
    # MiniMax's cache moves its recurrent states only in a method of its own.
    select = twin.batch_select_indices if "batch_select_indices" in vars(type(twin)) else twin.reorder_cache
    select(torch.tensor(rows))
    if idle:
        twin.layers[:idle] = unused  # the model still asks them for the text's length
    return twin


def _grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _pieces(items: list[T], most: int) -> Iterator[list[T]]:
    size = max(1, most)
    return (items[start : start + size] for start in range(0, len(items), size))


def _joined(groups: list[list[T]]) -> list[T]:
    return [item for group in groups for item in group]
