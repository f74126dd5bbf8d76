"""Carrying out requests on one model, by the fastest path that is exact for it."""

import gc
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from steeraudit.engine import generation, precision, readouts
from steeraudit.engine.applying import refuse_inside_apply
from steeraudit.engine.budget import LESS_MEMORY, Budget, is_out_of_memory
from steeraudit.engine.losses import losses
from steeraudit.engine.model import PLAIN, SHARED, Model, Route
from steeraudit.engine.patching import foreign_hooks
from steeraudit.engine.plain import PlainPath
from steeraudit.engine.readouts import Done
from steeraudit.engine.reply_prompts import ReplyPrompts
from steeraudit.engine.requests import (
    KL,
    Capture,
    Generate,
    Gradient,
    Intervention,
    Loss,
    Request,
    Score,
    Tap,
    Unembed,
)
from steeraudit.engine.shared import SharedPath
from steeraudit.engine.text import Text
from steeraudit.errors import InputError
from steeraudit.vectors.steer import EVERYWHERE, Steer

log = logging.getLogger("steeraudit")

READOUTS: dict[type, Any] = {Score: readouts.scores, Gradient: readouts.gradients, Loss: losses}


class Executor:
    """Answers requests on one model.

    It may keep the states of prompts and replies between calls, so make a new one whenever the model changes.
    """

    _turns: ReplyPrompts  # the latest turn of any conversations

    def __init__(self, model: Model) -> None:
        self.model = model
        self._shrunk: dict[type, Budget] = {}  # by kind of request: what gradients need says nothing of replies
        self._keep_to(model.budget)

    def run(self, requests: Sequence[Request], done: Done) -> None:
        """Give `done` each request's rows as they are ready. An intervention must be its request's only variant."""
        texts = self._prepare(requests)
        requests = self._on_all_blocks(requests)
        alike = defaultdict(list)
        for index, request in enumerate(requests):
            alike[_treatment(request)].append(index)
        for (kind, intervention, *_), indices in alike.items():
            if kind is Generate and intervention and not foreign_hooks(self.model.hf):
                with self.model.running():  # checked before the intervention, which the check would not allow for
                    self.model.batching(1)
            with self._under(None if kind is KL else intervention):  # a KL first needs the unchanged model
                if kind is not Generate:
                    refuse_inside_apply(self.model.hf)
                plain = bool(intervention or foreign_hooks(self.model.hf))
                differentiating = precision.whole_gradients if kind in (Gradient, Loss) else nullcontext
                if (budget := self._shrunk.get(kind, self.model.budget)) is not self._budget:
                    self._keep_to(budget)
                with self.model.running(), differentiating(self.model.hf):
                    self._run_shrinking({i: (requests[i], texts[i]) for i in indices}, plain, done)

    def _under(self, change: Any) -> AbstractContextManager[Any]:
        return change.factory(self.model.hf) if isinstance(change, Intervention) else nullcontext()

    def _prepare(self, requests: Sequence[Any]) -> list[Text]:
        """Tokenise, and refuse what does not fit the model, before any work."""
        shape = self.model.shape
        parts = {part for r in requests for part in (*r.variants, getattr(r, "steer", None))}
        positions = {getattr(request, "at", None) for request in requests}
        for part in parts:
            if isinstance(part, Steer):
                shape.check_steer(part)
                positions.add(part.at)
            elif isinstance(part, Tap):
                shape.check_tap(part)
        prompts = [request.prompt for request in requests]
        return self.model.text.encode(prompts, locate_scenario="scenario" in positions)

    def _on_all_blocks(self, requests: Sequence[Request]) -> list[Request]:
        """The requests, with a vector for each block in every steer that acts everywhere."""
        n_blocks = len(self.model.anatomy.blocks)
        spread = cache(lambda variant: variant.on_blocks(n_blocks) if isinstance(variant, Steer) else variant)
        return [request.with_variants(list(map(spread, request.variants))) for request in requests]

    def _run_shrinking(self, pending: dict[int, tuple[Any, Text]], plain: bool, done: Done) -> None:
        while pending:
            indices = list(pending)

            def finish(finished: dict[int, Any], indices: list[int] = indices) -> None:
                done({indices[place]: rows for place, rows in finished.items()})
                for place in finished:
                    del pending[indices[place]]

            try:
                requests, texts = (list(column) for column in zip(*pending.values(), strict=True))
                self._dispatch(requests, texts, plain, finish)
                return
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._shrink(type(requests[0]))  # outside the handler, whose traceback still holds the tensors

    def _dispatch(self, requests: list[Any], texts: list[Text], plain: bool, done: Done) -> None:
        model, first = self.model, requests[0]
        plain = plain or getattr(first, "plain", False)
        if isinstance(first, Generate):
            longest = max(len(text.tokens) for text in texts) + first.max_new_tokens
            # A user's hook may count on seeing each prompt whole and unpadded.
            batching = min(generation.OWN_WAY, model.batchings.left[0]) if plain else model.batching(longest)
            prompts = ReplyPrompts(self._turns.path)
            if first.in_turns and batching.on_trie:
                prompts = self._turns = ReplyPrompts(self._turns.path, after=self._turns)
            generation.replies(prompts, model.text, batching, requests, texts, done)
        elif isinstance(first, Unembed):
            for index, (request, text) in enumerate(zip(requests, texts, strict=True)):
                tokens = [model.text.continuation(request.prompt, text, c)[0] for c in request.candidates]
                done({index: [model.unembedding(token) for token in tokens]})
        elif isinstance(first, Capture):
            self._capture(requests, texts, plain, done)
        elif getattr(first, "alone", False):
            singly = PlainPath(model.instrument, replace(self._budget, pass_rows=1))
            readouts.scores(model.text, singly.read, requests, texts, done)
        else:
            read = partial(self._read, plain=plain, keep_from=first.keep_from)
            if isinstance(first, KL):
                readouts.divergences(model.text, read, requests, self._under(first.steers[0]), done)
            else:
                READOUTS[type(first)](model.text, read, requests, texts, done)

    def _read(self, jobs: Sequence[Any], consume: Any, plain: bool, keep_from: int | None) -> None:
        for path, chosen in self._by_path([job.text for job in jobs], plain):

            def renumbered(logits: Tensor, readings: list[Any], chosen: list[int] = chosen) -> None:
                consume(logits, [reading._replace(job=chosen[reading.job]) for reading in readings])

            whole = len(chosen) == len(jobs)
            path.read([jobs[index] for index in chosen], consume if whole else renumbered, keep_from)

    def _capture(self, requests: list[Capture], texts: list[Text], plain: bool, done: Done) -> None:
        # The site "everywhere" is several places in a block, so its state is read at the block's output.
        taps = [Tap(tap.layer) if tap.site == EVERYWHERE else tap for tap in requests[0].taps]
        shape = self.model.shape
        # Later tokens cannot change a state, so the text ends at the token that is wanted.
        ends = [text.span(request.at).start for request, text in zip(requests, texts, strict=True)]
        cut = [
            Text(text.tokens[: end + 1], self._first_averaged(request, end))
            for request, text, end in zip(requests, texts, ends, strict=True)
        ]
        for path, chosen in self._by_path(cut, plain):

            def deliver(batch: Sequence[int], states: dict[Tap, Tensor], chosen: list[int] = chosen) -> None:
                arrays = {tap: readouts.finite(states[tap]).float().cpu().numpy() for tap in taps}
                sizes = {"block": (-1,), "heads": (shape.n_heads, -1)}
                rows = [[arrays[tap][row].reshape(sizes[tap.site]) for tap in taps] for row in range(len(batch))]
                done({chosen[index]: row for index, row in zip(batch, rows, strict=True)})

            path.capture([cut[index] for index in chosen], list(dict.fromkeys(taps)), deliver)

    def _first_averaged(self, request: Capture, last: int) -> int:
        if request.since is None:
            return last
        offsets = self.model.text.offsets(request.prompt.text)[:last]
        return next((index for index, (_, end) in enumerate(offsets) if end > request.since), last)

    def _by_path(self, texts: Sequence[Text], plain: bool) -> list[tuple[PlainPath | SharedPath, list[int]]]:
        lengths = sorted({len(text.tokens) for text in texts}, reverse=True)
        routes = {length: PLAIN if plain else self.model.route(length) for length in lengths}
        chosen: dict[Route, list[int]] = defaultdict(list)
        for index, text in enumerate(texts):
            chosen[routes[len(text.tokens)]].append(index)
        return [(self._path(route), indices) for route, indices in chosen.items()]

    def _shrink(self, kind: type) -> None:
        smaller = self._budget.halved()
        if smaller is None:
            raise InputError(f"The device ran out of memory on a single prompt. {LESS_MEMORY}, or shorter texts.")
        log.warning("Out of memory; going on with passes of %d tokens.", smaller.pass_rows)
        self._shrunk[kind] = smaller
        self._keep_to(smaller)
        gc.collect()
        if torch.accelerator.is_available():
            torch.get_device_module().empty_cache()

    def _keep_to(self, budget: Budget) -> None:
        self._budget, instrument = budget, self.model.instrument
        self._path = cache(lambda route: route.make(instrument, budget))
        self._turns = ReplyPrompts(self._path(SHARED))


def _treatment(request: Request) -> tuple[Any, ...]:
    """What requests must have in common to be run in the same passes."""
    first = request.variants[0]
    intervention = first if isinstance(first, Intervention) else None
    details = ("taps", "keep_from", "plain", "alone", "max_new_tokens", "temperature", "in_turns")
    return (type(request), intervention, *(getattr(request, name, None) for name in details))
