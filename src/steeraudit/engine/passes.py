"""One call of the model's own forward pass, with our edits, taps and shortcuts.

Every path runs the model through `Instrument`, so embeddings, norms, logit scaling and soft caps stay its own.
Rows are tokens, counted across the batch.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import Cache, PreTrainedModel

from steeraudit.engine.anatomy import Anatomy
from steeraudit.engine.patching import unwrapped, wrapped
from steeraudit.engine.precision import ExactLogits
from steeraudit.engine.requests import Tap
from steeraudit.engine.text import Text
from steeraudit.vectors.operators import Operator
from steeraudit.vectors.steer import EVERYWHERE, Steer


@dataclass(frozen=True, eq=False)
class Edit:
    """A steer as tensors."""

    vectors: dict[Tap, Tensor]
    alpha: float
    operator: Operator
    at: str | int
    first_block: int  # the first block whose work it changes
    digest: str  # the steer's
    offset: Tensor | None = None  # zeros that are added as well, for a gradient to be taken with respect to

    @classmethod
    def of(cls, steer: Steer) -> "Edit":
        """A steer that acts everywhere must already have a vector for each block."""
        vectors = {Tap(layer, steer.site): torch.tensor(vector).flatten() for layer, vector in steer.vectors.items()}
        first_block = steer.layers[0] + (steer.site == "block")
        return cls(vectors, steer.alpha, steer.operator, steer.at, first_block, steer.digest)


class Job(NamedTuple):
    """One text, to be read from its answer token on, under each edit."""

    text: Text
    edits: Sequence[Edit | None]
    scored: Iterable[int] = ()  # the tokens whose logits are wanted in full precision

    def first_changed(self, edit: Edit | None) -> int:
        """The first token that has to be computed under this edit: the first that it changes, or that is read."""
        return self.text.answer if edit is None else self.text.span(edit.at).start


def exact_tokens(jobs: Iterable[Job]) -> list[int]:
    return sorted({token for job in jobs for token in job.scored})


class TokenOutput(NamedTuple):
    job: int
    edit: int
    rows: Sequence[int]  # of the logits: one for each token from the answer token on


Consume = Callable[[Tensor, list[TokenOutput]], None]


class Past(NamedTuple):
    """A model's own cache, with the tokens that it holds for each row and the keyword that passes it."""

    cache: Any
    length: int
    keyword: str


def named_cache(values: Mapping[Any, Any]) -> tuple[str, Any]:
    """The cache among a model's inputs or outputs. Its name differs between models and versions of transformers."""
    return next(((name, value) for name, value in values.items() if isinstance(value, Cache)), ("", None))


class Uploaded(NamedTuple):
    """Edits that share an operator, on a state's device. Each vector is sent once, and spread over its rows there."""

    operator: Operator
    rows: Tensor
    places: Tensor  # each row's edit
    vectors: Tensor
    alphas: Tensor
    offsets: Tensor | None

    def applied_to(self, state: Tensor) -> Tensor:
        vectors, alphas = (part.index_select(0, self.places)[:, None] for part in (self.vectors, self.alphas))
        change = self.operator.change(state[self.rows].float(), vectors, alphas)
        if self.offsets is not None:
            change = change + self.offsets.index_select(0, self.places)[:, None]
        return state.index_add(0, self.rows, change.to(state.dtype).expand(-1, *state.shape[1:]))


class Finished(Exception):
    """Ends a forward pass that has given all that was wanted of it."""


@dataclass
class Pass:
    """What to do in one forward pass. One that is used again, as for each token of a reply, uploads nothing more."""

    edited: dict[Edit, list[int]] = field(default_factory=dict)  # the rows that each edit changes
    tapped: dict[Tap, Tensor] = field(default_factory=dict)  # the rows to take from each tap
    read: Sequence[int] | None = None  # the rows to give logits for; without them, stop after the last tap
    exact: Sequence[int] = ()  # the tokens whose logits are computed in float32
    first_block: int = 0
    entry: Tensor | None = None  # the output of the block before `first_block`
    states: dict[Tap, Tensor] = field(default_factory=dict)  # filled in from `tapped`
    stop_after_taps: bool = False
    fed: tuple[int, int] | None = None  # sequences and their tokens, where the model may go on with only the last
    _uploaded: dict[tuple[Tap, torch.device, int], list[Uploaded]] = field(default_factory=dict)

    @cached_property
    def taps(self) -> set[Tap]:
        return {*self.tapped, *(tap for edit in self.edited for tap in edit.vectors)}

    def visit(self, tap: Tap, state: Tensor) -> Tensor:
        """Take from and edit a state [row, stream, size]. Several streams are averaged, and each is edited."""
        if tap in self.tapped:
            self.states[tap] = state[self.tapped[tap].to(state.device)].mean(dim=1)
            if self.stop_after_taps and len(self.states) == len(self.tapped):
                raise Finished
        key = (tap, state.device, len(state))
        if key not in self._uploaded:
            self._uploaded[key] = list(self._upload(*key))
        for edits in self._uploaded[key]:
            state = edits.applied_to(state)
        return state

    def _upload(self, tap: Tap, device: torch.device, count: int) -> Iterator[Uploaded]:
        here = {edit: self._among(rows, count) for edit, rows in self.edited.items() if tap in edit.vectors}
        for operator in dict.fromkeys(edit.operator for edit in here):
            edits = [edit for edit in here if edit.operator == operator]
            offsets = [edit.offset for edit in edits if edit.offset is not None]
            yield Uploaded(
                operator,
                torch.tensor([row for edit in edits for row in here[edit]], dtype=torch.long).to(device),
                torch.repeat_interleave(torch.tensor([len(here[edit]) for edit in edits])).to(device),
                torch.stack([edit.vectors[tap] for edit in edits]).to(device),
                torch.tensor([[edit.alpha] for edit in edits]).to(device),
                torch.stack(offsets).to(device) if offsets else None,
            )

    def _among(self, rows: list[int], count: int) -> list[int]:
        """The rows' places in a state of `count` rows.

        While generating, Gemma 4 drops all but the last tokens in the blocks that reuse earlier keys and values.
        The dropped tokens' states reach nothing from there on, so they need no steering.
        """
        if self.fed is None or count == self.fed[0] * self.fed[1]:
            return rows
        width, kept = self.fed[1], count // self.fed[0]
        places = (divmod(row, width) for row in rows)
        return [sequence * kept + column - width + kept for sequence, column in places if column >= width - kept]


class Instrument:
    def __init__(self, hf: Any, anatomy: Anatomy) -> None:
        self.hf = hf
        self.anatomy = anatomy
        self.current = Pass()
        self.block = 0  # the block that is running
        self.takes_positions = any("position_ids" in signature(each.forward).parameters for each in self.models)

    @cached_property
    def models(self) -> list[Any]:
        """The transformers model, and those inside it that hold the blocks, such as its `.model`."""
        owner, block = unwrapped(self.hf), self.anatomy.blocks[0]
        inner = (each for each in owner.modules() if isinstance(each, PreTrainedModel) and block in each.modules())
        return list(dict.fromkeys([owner, *inner]))

    @cached_property
    def cache_keyword(self) -> str:
        return self.prefill(torch.zeros(1, 2, dtype=torch.long)).keyword

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as undo:
            for layer, block in enumerate(self.anatomy.blocks):
                undo.enter_context(wrapped(block, partial(self._block, layer)))
                for branch in self.anatomy.branches[layer]:
                    undo.enter_context(wrapped(branch, self._branch))
                if (projection := self.anatomy.projections[layer]) is not None:
                    undo.enter_context(wrapped(projection, partial(self._projection, layer)))
            if self.anatomy.head is not None:
                undo.enter_context(wrapped(self.anatomy.head, self._head))
            yield

    def run(self, plan: Pass, tokens: Tensor, positions: Tensor | None = None, past: Past | None = None) -> Tensor:
        """Logits [row, vocabulary] for `plan.read`; empty if the pass finished early. `past` precedes the tokens."""
        inputs: dict[str, Any] = {"use_cache": past is not None}
        # A mask rule may look tokens up by their position, so the mask must reach the furthest one.
        earlier = 0 if positions is None else max(0, int(positions.max()) + 1 - tokens.shape[1])
        if past is not None:
            earlier = past.length if self.anatomy.attends else 0  # Mamba's mask covers only the new tokens
            inputs[past.keyword] = past.cache
            if self.takes_positions:  # not every model counts on from its cache
                positions = (past.length + torch.arange(tokens.shape[1])).expand_as(tokens)
        if positions is not None:
            inputs["position_ids"] = positions.to(self.anatomy.device)
        with suppress(Finished):
            logits = self._forward(plan, tokens, earlier, **inputs).logits.flatten(0, 1)
            return logits if self.anatomy.head is not None else logits[plan.read]
        return torch.empty(0)

    def prefill(self, tokens: Tensor) -> Past:
        """The model's own cache after these tokens, unsteered."""
        keyword, cache = named_cache(self._forward(Pass(read=[0]), tokens, 0, use_cache=True))
        if cache is None:
            raise NotImplementedError("it returns no cache that can be copied")
        return Past(cache, tokens.shape[1], keyword)

    def _forward(self, plan: Pass, tokens: Tensor, earlier: int, **inputs: Any) -> Any:
        tokens = tokens.to(self.anatomy.device)
        mask = tokens.new_ones(len(tokens), earlier + tokens.shape[1])
        self.current = plan
        try:
            return self.hf(input_ids=tokens, attention_mask=mask, **inputs)
        finally:
            self.current = Pass()

    def _block(self, layer: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.block = layer
        plan = self.current
        if layer < plan.first_block:
            size = self.anatomy.block_tuple_size
            output = plan.entry if size is None else (plan.entry, *[None] * (size - 1))
        elif args:
            output = forward(self._visit(Tap(layer, EVERYWHERE), args[0]), *args[1:], **kwargs)
        else:
            output = forward(**kwargs | {"hidden_states": self._visit(Tap(layer, EVERYWHERE), kwargs["hidden_states"])})
        return self._visit(Tap(layer), output)

    def _branch(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # By the block that is running, since Zamba's blocks share one attention.
        return self._visit(Tap(self.block, EVERYWHERE), forward(*args, **kwargs))

    def _projection(self, layer: int, forward: Callable[..., Any], heads: Tensor, *args: Any, **kwargs: Any) -> Any:
        return forward(self._visit(Tap(layer, "heads"), heads), *args, **kwargs)

    def _visit(self, tap: Tap, state: Any) -> Any:
        plan = self.current
        if tap not in plan.taps:
            return state
        if isinstance(state, tuple | list):
            return (self._visit(tap, state[0]), *state[1:])
        if tap.site != "block":  # some branches give their tokens as one flat list
            return plan.visit(tap, state.reshape(-1, 1, state.shape[-1])).view(state.shape)
        first = self.anatomy.batch_axis
        moved = state.movedim((first, first + 1), (0, 1))
        visited = plan.visit(tap, moved.reshape(moved.shape[:2].numel(), -1, self.anatomy.hidden_size))
        return visited.view(moved.shape).movedim((0, 1), (first, first + 1))

    def _head(self, forward: Callable[..., Tensor], state: Tensor) -> Tensor:
        plan = self.current
        with ExactLogits(plan.exact, self.anatomy.vocabulary_size) if plan.exact else nullcontext():
            return forward(state if plan.read is None else state.flatten(0, 1)[list(plan.read)][None])
