"""From logits to what was asked for: candidates' scores, their gradients, and KL."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steeraudit.engine.passes import Consume, Edit, Job, TokenOutput
from steeraudit.engine.requests import KL, Change, Gradient, Prompt, Score, ScoreTarget
from steeraudit.engine.text import Text, Tokenizer
from steeraudit.errors import InputError
from steeraudit.vectors.steer import Steer

Read = Callable[[Sequence[Job], Consume], None]
Done = Callable[[dict[int, Any]], None]  # given the rows of the requests that a batch has finished
NORMALISED_BYTES = 2**21  # logits are normalised in pieces that stay in the processor's cache


class Candidates:
    """The jobs that score some requests' candidates. Candidates that differ only in their last token share one."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        requests: Sequence[Score | Gradient | ScoreTarget],
        texts: Sequence[Text],
        edits: Sequence[Sequence[Edit | None]],
    ) -> None:
        self.jobs: list[Job] = []
        self.owners: list[int] = []
        self.tokens: list[dict[int, tuple[int, ...]]] = []  # per job: its candidates' tokens
        self.waiting = [0] * len(requests)
        self.lengths = []
        for owner, (request, text) in enumerate(zip(requests, texts, strict=True)):
            continuations = [tokenizer.continuation(request.prompt, text, c) for c in request.candidates]
            self.lengths.append(np.array([len(tokens) for tokens in continuations]))
            by_stem: dict[tuple[int, ...], dict[int, tuple[int, ...]]] = defaultdict(dict)
            for candidate, tokens in enumerate(continuations):
                by_stem[tokens[:-1]][candidate] = tokens
            for members in by_stem.values():
                scored = {token for tokens in members.values() for token in tokens}
                self.jobs.append(Job(text.followed_by(next(iter(members.values()))), edits[owner], scored))
                self.owners.append(owner)
                self.tokens.append(members)
                self.waiting[owner] += len(edits[owner])

    def totals(self, logits: Tensor, readings: list[TokenOutput]) -> tuple[list[tuple[int, int, int]], Tensor]:
        """Each (request, edit, candidate) in these readings, and its summed log-probability."""
        entries: list[tuple[int, int, int]] = []
        rows: list[int] = []
        tokens: list[int] = []
        sums: list[int] = []
        for job, edit, logit_rows in readings:
            for candidate, continuation in self.tokens[job].items():
                rows += logit_rows
                tokens += continuation
                sums += [len(entries)] * len(continuation)
                entries.append((self.owners[job], edit, candidate))
        at, token, into = torch.tensor([rows, tokens, sums], device=logits.device)
        each = logits[at, token].float() - _normalisers(logits)[at]
        return entries, each.new_zeros(len(entries)).index_add(0, into, each)

    def finished(self, readings: list[TokenOutput]) -> list[int]:
        """The requests that these readings complete."""
        owners = [self.owners[reading.job] for reading in readings]
        for owner in owners:
            self.waiting[owner] -= 1
        return [owner for owner in dict.fromkeys(owners) if not self.waiting[owner]]


def edit_maker() -> Callable[[Change], Edit | None]:
    """A function that makes each steer's edit once, so that the rows under one steer share it."""
    return cache(lambda steer: Edit.of(steer) if isinstance(steer, Steer) else None)


def scores(tokenizer: Tokenizer, read: Read, requests: list[Score], texts: list[Text], done: Done) -> None:
    edit_of = edit_maker()
    candidates = Candidates(tokenizer, requests, texts, [list(map(edit_of, r.steers)) for r in requests])
    results = [np.empty((len(r.steers), len(r.candidates)), np.float32) for r in requests]

    def consume(logits: Tensor, readings: list[TokenOutput]) -> None:
        entries, totals = candidates.totals(logits, readings)
        for (owner, edit, candidate), total in zip(entries, finite(totals).tolist(), strict=True):
            results[owner][edit, candidate] = total
        done({owner: mean_and_total(owner) for owner in candidates.finished(readings)})

    def mean_and_total(owner: int) -> np.ndarray:
        return np.stack([results[owner] / candidates.lengths[owner], results[owner]], axis=1, dtype=np.float32)

    read(candidates.jobs, consume)


def gradients(tokenizer: Tokenizer, read: Read, requests: list[Gradient], texts: list[Text], done: Done) -> None:
    # Each weighting gets its own copy of the steer, so that one backward pass separates all their gradients.
    leaves = [[torch.zeros(r.steer.size, requires_grad=True) for _ in r.weights] for r in requests]
    edits = [[replace(Edit.of(r.steer), offset=leaf) for leaf in leaves[i]] for i, r in enumerate(requests)]
    candidates = Candidates(tokenizer, requests, texts, edits)
    results = [np.zeros((len(r.weights), 1 + r.steer.size), np.float32) for r in requests]

    def consume(logits: Tensor, readings: list[TokenOutput]) -> None:
        entries, totals = candidates.totals(logits, readings)
        weights = [requests[o].weights[e][c] / candidates.lengths[o][c] for o, e, c in entries]
        terms = totals * totals.new_tensor(weights)
        for (owner, edit, _), term in zip(entries, finite(terms).tolist(), strict=True):
            results[owner][edit, 0] += term
        used = list(dict.fromkeys((owner, edit) for owner, edit, _ in entries))
        slopes = torch.autograd.grad(terms.sum(), [leaves[owner][edit] for owner, edit in used])
        for (owner, edit), slope in zip(used, slopes, strict=True):
            results[owner][edit, 1:] += finite(slope).numpy()
        done({owner: results[owner] for owner in candidates.finished(readings)})

    with torch.enable_grad():
        read(candidates.jobs, consume)


def divergences(
    tokenizer: Tokenizer, read: Read, requests: list[KL], changing: AbstractContextManager[Any], done: Done
) -> None:
    """`changing` applies an intervention, where the requests have one in place of steers."""
    edit_of = edit_maker()
    prompts = [Prompt(tokenizer.template_bos + request.prompt.text) for request in requests]
    texts = tokenizer.encode(prompts)
    targets = [
        tokenizer.continuation(prompt, text, request.continuation)[: request.tokens]
        for request, prompt, text in zip(requests, prompts, texts, strict=True)
    ]
    unsteered: dict[int, Tensor] = {}
    results: list[dict[int, list[float]]] = [{} for _ in requests]

    def note_unsteered(logits: Tensor, readings: list[TokenOutput]) -> None:
        for job, _, rows in readings:
            unsteered[job] = logits[list(rows)].float().log_softmax(-1)

    def compare(logits: Tensor, readings: list[TokenOutput]) -> None:
        for job, edit, rows in readings:
            before = unsteered[job]
            fall = before - logits[list(rows)].float().log_softmax(-1)
            loss = fall[range(len(rows)), targets[job]].mean()
            results[job][edit] = finite(torch.stack([divergence(before, fall), loss])).tolist()
        complete = {job for job, _, _ in readings if len(results[job]) == len(requests[job].steers)}
        done({job: np.array([row for _, row in sorted(results[job].items())], np.float32) for job in complete})

    read(
        [Job(text.followed_by(target), [None], target) for text, target in zip(texts, targets, strict=True)],
        note_unsteered,
    )
    changed = tokenizer.encode([Prompt(tokenizer.template_bos + r.preamble + r.prompt.text) for r in requests])
    parts = zip(changed, targets, requests, strict=True)
    with changing:
        read(
            [Job(text.followed_by(tokens), list(map(edit_of, r.steers)), tokens) for text, tokens, r in parts], compare
        )


def divergence(before: Tensor, fall: Tensor) -> Tensor:
    """KL per token, from log-probabilities [token, vocabulary] and how far each fell."""
    return (before.exp() * torch.where(before.isfinite(), fall, 0)).sum(-1).mean()


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise InputError(
            "The model gave NaN or infinite values, so there is no result. "
            "Lower --alpha, or use --dtype bfloat16 or float32 if the model overflows in float16."
        )
    return values


def _normalisers(logits: Tensor) -> Tensor:
    rows = max(1, NORMALISED_BYTES // (4 * logits.shape[1])) if logits.is_cpu else len(logits)
    return torch.cat([piece.float().logsumexp(-1) for piece in logits.split(rows)])
