"""The plain path: a whole forward pass for every text and steer. It suits any model."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from steeraudit.engine.budget import Budget
from steeraudit.engine.passes import Consume, Edit, Instrument, Job, Pass, TokenOutput, exact_tokens
from steeraudit.engine.requests import Tap
from steeraudit.engine.text import Text

T = TypeVar("T")
Deliver = Callable[[Sequence[int], dict[Tap, Tensor]], None]


class PlainPath:
    def __init__(self, instrument: Instrument, budget: Budget) -> None:
        self.instrument = instrument
        self.budget = budget

    def read(self, jobs: Sequence[Job], consume: Consume, keep_from: int | None = None) -> None:
        entries = [(j, e) for j, job in enumerate(jobs) for e in range(len(job.edits))]
        for batch in self._batches(entries, lambda entry: jobs[entry[0]].text):
            plan, readings = batch_pass(jobs, batch)
            tokens = torch.tensor([jobs[j].text.tokens for j, _ in batch])
            consume(self.instrument.run(plan, tokens), readings)

    def capture(self, texts: Sequence[Text], taps: Sequence[Tap], deliver: Deliver) -> None:
        """Deliver each text's mean state, from its answer token on."""
        for batch in self._batches(range(len(texts)), texts.__getitem__):
            tokens = torch.tensor([texts[index].tokens for index in batch])
            rows = torch.arange(tokens.numel()).view_as(tokens)[:, texts[batch[0]].answer :]
            plan = Pass(tapped=dict.fromkeys(taps, rows.flatten()), stop_after_taps=True)
            self.instrument.run(plan, tokens)
            deliver(batch, {tap: each.float().unflatten(0, rows.shape).mean(1) for tap, each in plan.states.items()})

    def _batches(self, entries: Sequence[T], text_of: Callable[[T], Text]) -> Iterator[list[T]]:
        """Texts of one length go together, so there is no padding for a model or a user's hook to get wrong."""
        by_shape = defaultdict(list)
        for entry in entries:
            text = text_of(entry)
            by_shape[len(text.tokens), len(text.tokens) - text.answer].append(entry)
        for (length, reads), alike in by_shape.items():
            size = max(1, min(self.budget.pass_rows // length, self.budget.logit_rows // reads))
            for start in range(0, len(alike), size):
                yield alike[start : start + size]


def batch_pass(jobs: Sequence[Job], batch: Sequence[tuple[int, int]], start: int = 0) -> tuple[Pass, list[TokenOutput]]:
    """The pass that feeds texts of one length from token `start` on. `batch` names a job and its edit for each."""
    edited: dict[Edit, list[int]] = defaultdict(list)
    read: list[int] = []
    readings = []
    for row, (j, e) in enumerate(batch):
        text, edit = jobs[j].text, jobs[j].edits[e]
        offset = row * (len(text.tokens) - start) - start
        if edit is not None:
            edited[edit] += [offset + index for index in text.span(edit.at)]
        wanted = [offset + index for index in range(text.answer, len(text.tokens))]
        readings.append(TokenOutput(j, e, range(len(read), len(read) + len(wanted))))
        read += wanted
    return Pass(edited=edited, read=read, exact=exact_tokens(jobs[j] for j, _ in batch)), readings
