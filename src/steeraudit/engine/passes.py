"""One call of the model's own forward pass, with our edits, taps and shortcuts.

Both paths run the model through `Instrument`, so embeddings, norms, logit scaling and soft caps stay its own.
Rows are tokens, counted across the batch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steeraudit.engine.anatomy import Anatomy
from steeraudit.engine.patching import wrapped
from steeraudit.engine.precision import ExactLogits
from steeraudit.engine.requests import Tap
from steeraudit.engine.text import Text
from steeraudit.vectors.operators import Operator
from steeraudit.vectors.steer import Steer


@dataclass(frozen=True, eq=False)
class Edit:
    """A steer as tensors."""

    vectors: dict[Tap, Tensor]
    alpha: float
    operator: Operator
    at: str | int
    first_block: int  # the first block whose work it changes
    offset: Tensor | None = None  # zeros that are added as well, for a gradient to be taken with respect to

    @classmethod
    def of(cls, steer: Steer) -> "Edit":
        vectors = {Tap(layer, steer.site): torch.tensor(vector).flatten() for layer, vector in steer.vectors.items()}
        return cls(vectors, steer.alpha, steer.operator, steer.at, steer.layers[0] + (steer.site == "block"))


class Job(NamedTuple):
    """One text, to be read from its answer token on, under each edit."""

    text: Text
    edits: Sequence[Edit | None]
    scored: Iterable[int] = ()  # the tokens whose logits are wanted in full precision


def exact_tokens(jobs: Iterable[Job]) -> list[int]:
    return sorted({token for job in jobs for token in job.scored})


class Reading(NamedTuple):
    job: int
    edit: int
    rows: Sequence[int]  # of the logits: one for each token from the answer token on


Consume = Callable[[Tensor, list[Reading]], None]


class Finished(Exception):
    """Ends a forward pass that has given all that was wanted of it."""


@dataclass
class Pass:
    edited: dict[Edit, list[int]] = field(default_factory=dict)  # the rows that each edit changes
    tapped: dict[Tap, Tensor] = field(default_factory=dict)  # the rows to take from each tap
    read: Sequence[int] | None = None  # the rows to give logits for; without them, stop after the last tap
    exact: Sequence[int] = ()  # the tokens whose logits are computed in float32
    first_block: int = 0
    entry: Tensor | None = None  # the output of the block before `first_block`
    states: dict[Tap, Tensor] = field(default_factory=dict)  # filled in from `tapped`
    stop_after_taps: bool = False

    def visit(self, tap: Tap, state: Tensor) -> Tensor:
        """Take from and edit a state [row, stream, size]. Several streams are averaged, and each is edited."""
        if tap in self.tapped:
            self.states[tap] = state[self.tapped[tap].to(state.device)].mean(dim=1)
            if self.stop_after_taps and len(self.states) == len(self.tapped):
                raise Finished
        here = [edit for edit in self.edited if tap in edit.vectors]
        for operator in dict.fromkeys(edit.operator for edit in here):
            state = self._edit(tap, state, [edit for edit in here if edit.operator == operator])
        return state

    def _edit(self, tap: Tap, state: Tensor, edits: list[Edit]) -> Tensor:
        """Apply edits that share an operator. Each vector goes to the device once, and is spread over rows there."""
        rows = torch.tensor([row for edit in edits for row in self.edited[edit]], dtype=torch.long).to(state.device)
        counts = torch.tensor([len(self.edited[edit]) for edit in edits])
        places = torch.repeat_interleave(counts).to(state.device)

        def by_row(values: list[Tensor]) -> Tensor:
            return torch.stack(values).to(state.device).index_select(0, places)[:, None]

        vectors = by_row([edit.vectors[tap] for edit in edits])
        alphas = by_row(list(torch.tensor([[edit.alpha] for edit in edits])))
        change = edits[0].operator.change(state[rows].float(), vectors, alphas)
        if offsets := [edit.offset for edit in edits if edit.offset is not None]:
            change = change + by_row(offsets)
        return state.index_add(0, rows, change.to(state.dtype).expand(-1, *state.shape[1:]))


class Instrument:
    def __init__(self, hf: Any, anatomy: Anatomy) -> None:
        self.hf = hf
        self.anatomy = anatomy
        self.current = Pass()
        self.block = 0  # the block that is running

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as undo:
            for layer, block in enumerate(self.anatomy.blocks):
                undo.enter_context(wrapped(block, partial(self._block, layer)))
                if (projection := self.anatomy.projections[layer]) is not None:
                    undo.enter_context(wrapped(projection, partial(self._projection, layer)))
            if self.anatomy.head is not None:
                undo.enter_context(wrapped(self.anatomy.head, self._head))
            yield

    def run(self, plan: Pass, tokens: Tensor, positions: Tensor | None = None) -> Tensor:
        """Logits [row, vocabulary] for `plan.read`; empty if the pass finished early."""
        tokens = tokens.to(self.anatomy.device)
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "use_cache": False}
        if positions is not None:
            inputs["position_ids"] = positions.to(tokens.device)
        self.current = plan
        try:
            with suppress(Finished):
                logits = self.hf(**inputs).logits.flatten(0, 1)
                return logits if self.anatomy.head is not None else logits[plan.read]
            return torch.empty(0)
        finally:
            self.current = Pass()

    def _block(self, layer: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.block = layer
        plan = self.current
        if layer >= plan.first_block:
            output = forward(*args, **kwargs)
        elif (size := self.anatomy.block_tuple_size) is None:
            output = plan.entry
        else:
            output = (plan.entry, *[None] * (size - 1))
        if isinstance(output, tuple | list):
            return (self._visit(Tap(layer), output[0]), *output[1:])
        return self._visit(Tap(layer), output)

    def _projection(self, layer: int, forward: Callable[..., Any], heads: Tensor, *args: Any, **kwargs: Any) -> Any:
        return forward(self._visit(Tap(layer, "heads"), heads), *args, **kwargs)

    def _visit(self, tap: Tap, state: Any) -> Any:
        plan = self.current
        if tap not in plan.tapped and not any(tap in edit.vectors for edit in plan.edited):
            return state
        first = self.anatomy.batch_axis if tap.site == "block" else 0
        moved = state.movedim((first, first + 1), (0, 1))
        streams = moved.shape[2:-1].numel()
        visited = plan.visit(tap, moved.reshape(-1, streams, moved.shape[-1]))
        return visited.view(moved.shape).movedim((0, 1), (first, first + 1))

    def _head(self, forward: Callable[..., Tensor], state: Tensor) -> Tensor:
        plan = self.current
        with ExactLogits(plan.exact, self.anatomy.vocabulary_size) if plan.exact else nullcontext():
            return forward(state if plan.read is None else state.flatten(0, 1)[list(plan.read)][None])
