"""Checking, on the model itself, that a faster way of running it gives the plain path's results."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from steeraudit.engine.budget import Budget, is_out_of_memory
from steeraudit.engine.cached import CachedPath, single_steps_differ
from steeraudit.engine.generation import OWN_WAY, Batching, write
from steeraudit.engine.passes import Edit, Instrument, Job, Pass, TokenOutput
from steeraudit.engine.plain import PlainPath
from steeraudit.engine.precision import arithmetic
from steeraudit.engine.reply_prompts import ReplyPrompts
from steeraudit.engine.requests import Tap
from steeraudit.engine.shape import length_thresholds, longrope_switch
from steeraudit.engine.shared import SharedPath
from steeraudit.engine.text import Text, context_length
from steeraudit.errors import InputError
from steeraudit.vectors.steer import Steer

Way = TypeVar("Way")
SHORT = 12
REPLY_TOKENS = 3
# Relative to the spread of the log-probabilities. A wrong mask or a lost recurrent state gives 1e-2 and more.
FLOAT32_TOLERANCE = 1e-4
# Refusing a model, or writing with no cache, takes a larger difference than giving up a shortcut does.
LAST_RESORT_FACTOR = 4
ABOVE_NOISE = 3  # times the noise floor, where that is higher than the model's type suggests


class Ways(Generic[Way]):
    """Ways to do one job, fastest first. `fault(way, length)` says what is wrong with one, and the last needs no check.

    A way is checked on first use, and again the first time that a text passes a window in the model's configuration.
    """

    def __init__(self, ways: Sequence[Way], fault: Callable[[Way, int], str | None], config: object) -> None:
        self.left = list(ways)
        self.faults: list[str] = []  # why each faster way was given up
        self._fault = fault
        self._unchecked = [0, *length_thresholds(config)]
        self._longest = [limit for limit in (context_length(config), longrope_switch(config)) if limit]

    def best(self, length: int) -> Way:
        if self._unchecked and length > self._unchecked[0]:
            crossed = max(threshold for threshold in self._unchecked if threshold < length)
            probe = min([crossed + SHORT, *self._longest])
            while len(self.left) > 1 and (fault := self._fault(self.left[0], probe)):
                self.faults.append(fault)
                del self.left[0]
            self._unchecked = [threshold for threshold in self._unchecked if threshold > crossed]
        return self.left[0]


@torch.no_grad()
def require_causal(instrument: Instrument, budget: Budget, name: str) -> None:
    """A model that looks ahead would see the candidate that it is scoring."""
    first, other = _branching_tokens(instrument, SHORT)
    jobs = [Job(Text(tokens, 0), [None]) for tokens in (first, other)]
    tables = _log_probabilities(PlainPath(instrument, budget), jobs).unflatten(0, (2, SHORT))[:, : SHORT // 2]
    if not _is_rounding(_gap(tables[0], tables[1]) / LAST_RESORT_FACTOR, instrument, budget):
        raise InputError(
            f"{name} is not a causal language model: its predictions depend on later tokens. Use a decoder-only model."
        )


@torch.no_grad()
def scoring_fault(path: PlainPath | SharedPath, length: int) -> str | None:
    """Why this path differs from the plain one on branching texts of `length` tokens, or None if they agree."""
    instrument = path.instrument
    if isinstance(path, SharedPath):
        # Some recurrent layers leak so little between rows that low precision would hide it from a comparison.
        if any(isinstance(part, torch.nn.Conv1d) for block in instrument.anatomy.blocks for part in block.modules()):
            return "it has recurrent or convolutional layers"
        if instrument.anatomy.has_streams:
            return "it has several residual streams"
        if not instrument.takes_positions:
            return "it cannot be told each token's position"
    first, other = _branching_tokens(instrument, length)
    edits = [None, _probing_edit(instrument, first, "answer")]
    jobs = [Job(Text(first, length - 2), [None]), Job(Text(other, length - 2), edits)]
    if not isinstance(path, SharedPath):  # a cache goes on by other code for one token than for several
        jobs += [Job(Text(tokens[:-1], length - 2), edits) for tokens in (first, other)]
    plain = _log_probabilities(PlainPath(instrument, path.budget), jobs)
    where = "on a prompt trie" if isinstance(path, SharedPath) else "from a copy of its cache"

    def gap() -> float:
        if isinstance(path, CachedPath) and not path.one_token:
            _require_memory(instrument, first)
        return _gap(_log_probabilities(path, jobs), plain)

    return _fault(gap, lambda found: _is_rounding(found, instrument, path.budget), where)


def _require_memory(instrument: Instrument, tokens: tuple[int, ...]) -> None:
    """Mamba starts from an empty state when several tokens follow its cache, which 16 bits could hide.

    A state that is filled with NaN shows in any precision whether it is read.
    """
    past = instrument.prefill(torch.tensor([tokens[: SHORT // 2]]))
    held = tree_leaves([getattr(layer, "recurrent_states", None) for layer in getattr(past.cache, "layers", ())])
    states = [state.fill_(torch.nan) for state in held if isinstance(state, Tensor) and state.is_floating_point()]
    if states and instrument.run(Pass(read=[1]), torch.tensor([tokens[:2]]), past=past).isfinite().all():
        raise NotImplementedError("it forgets its state when several tokens follow")


@torch.no_grad()
def writing_fault(instrument: Instrument, budget: Budget, batching: Batching, length: int) -> str | None:
    """Why replies that are written this way differ from whole passes over them, or None if they agree."""
    if single_steps_differ(instrument) and arithmetic(instrument.hf).itemsize >= 4:  # 16 bits round by more
        return "with its cache it does not limit its time step"
    first, other = _branching_tokens(instrument, length - REPLY_TOKENS + 1)
    shorter = other[:-REPLY_TOKENS] if batching.padded else other
    texts = [Text(tokens, len(tokens) - 1) for tokens in (first, shorter, shorter)]
    edits = [None, None, _probing_edit(instrument, first, "response")]

    def gap() -> float:
        steps: list[Tensor] = []
        prompts = ReplyPrompts(SharedPath(instrument, budget))
        replies: dict[int, list[int]] = {}
        write(prompts, texts, edits, REPLY_TOKENS, [], batching, replies.update, steps.append)
        jobs = [Job(text.followed_by(replies[row]), [edits[row]]) for row, text in enumerate(texts)]
        written = _normalised(torch.stack(steps[-REPLY_TOKENS:], dim=1).flatten(0, 1))
        return _gap(written, _log_probabilities(PlainPath(instrument, budget), jobs))

    factor = LAST_RESORT_FACTOR if batching == OWN_WAY else 1
    return _fault(gap, lambda found: _is_rounding(found / factor, instrument, budget), "with its cache")


def _fault(measure_gap: Callable[[], float], is_rounding: Callable[[float], bool], where: str) -> str | None:
    try:
        gap = measure_gap()
    except Exception as error:  # an unknown architecture can fail in any way, and a slower way remains
        if is_out_of_memory(error) or isinstance(error, InputError):
            raise
        return f"its layers cannot run {where} ({type(error).__name__}: {str(error)[:80]})"
    return None if is_rounding(gap) else f"{where} its scores are off by {gap:.1e} of their spread"


def _gap(ours: Tensor, plain: Tensor) -> float:
    return float((ours - plain).square().mean().sqrt() / plain.std().clamp(min=1e-6))


def _is_rounding(gap: float, instrument: Instrument, budget: Budget) -> bool:
    eps = torch.finfo(arithmetic(instrument.hf)).eps
    return gap <= max(FLOAT32_TOLERANCE, 8 * eps) or gap <= ABOVE_NOISE * _noise_floor(instrument, budget, eps)


def _noise_floor(instrument: Instrument, budget: Budget, eps: float) -> float:
    """How far the plain path's own scores move when the first block's states move by one rounding.

    FP8 and TF32 round each product's inputs more coarsely, which turns the least change into steps of that size.
    """
    tokens, _ = _branching_tokens(instrument, SHORT)
    nudge = _probing_edit(instrument, tokens, "all", layer=0, share=eps)
    jobs = [Job(Text(tokens, 0), [None, nudge])]
    return _gap(*_log_probabilities(PlainPath(instrument, budget), jobs).chunk(2))


def _branching_tokens(instrument: Instrument, length: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Two random texts with the same first half."""
    size = instrument.anatomy.vocabulary_size
    random = torch.Generator().manual_seed(0)
    first, other = torch.randint(size // 4, size // 2, (2, length), generator=random).tolist()  # few special tokens
    return tuple(first), tuple(first[: length // 2] + other[length // 2 :])


def _probing_edit(
    instrument: Instrument, tokens: tuple[int, ...], at: str, layer: int | None = None, share: float = 1
) -> Edit:
    """A random steer, by default at the middle block and about as large as the state there."""
    anatomy = instrument.anatomy
    tap = Tap(max(0, len(anatomy.blocks) // 2 - 1) if layer is None else layer)
    plan = Pass(tapped={tap: torch.tensor([1])}, stop_after_taps=True)
    instrument.run(plan, torch.tensor([tokens[:2]]))
    size = plan.states[tap].float().abs().median().cpu()
    direction = torch.randn(anatomy.hidden_size, generator=torch.Generator().manual_seed(0))
    return Edit.of(Steer(share * size * direction, tap.layer, at=at))


def _log_probabilities(path: PlainPath | SharedPath, jobs: list[Job]) -> Tensor:
    tables = {}

    def consume(logits: Tensor, readings: list[TokenOutput]) -> None:
        for job, edit, rows in readings:
            tables[job, edit] = _normalised(logits[list(rows)])

    path.read(jobs, consume)
    return torch.cat([tables[key] for key in sorted(tables)])


def _normalised(logits: Tensor) -> Tensor:
    # Some models forbid tokens with a huge negative logit, which would swamp the spread.
    return logits.float().log_softmax(-1).clamp(min=-100).cpu()
