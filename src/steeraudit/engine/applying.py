"""`apply`: a steer around the user's own calls to a model."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steeraudit.engine.anatomy import find_anatomy
from steeraudit.engine.model import Model, shape_of
from steeraudit.engine.passes import Edit, Instrument, Pass
from steeraudit.engine.patching import evaluating, foreign_hooks, wrapped
from steeraudit.engine.prefill import cache_among
from steeraudit.engine.text import Text
from steeraudit.errors import InputError
from steeraudit.vectors.steer import Steer

TOKEN_INPUTS = ("input_ids", "inputs", "inputs_embeds")


@contextmanager
def apply(model: Any, steer: Steer) -> Iterator[None]:
    """Steer every call to the model inside the block: `generate`, a pipeline, or a forward pass.

    `model` is from `load_model`, or a transformers model. The prompt is what `generate` is given. In a forward pass
    of your own it is the whole input, and what you then feed through the same cache is the reply.
    """
    hf: Any = model.hf if isinstance(model, Model) else model
    if not (hasattr(hf, "register_forward_pre_hook") and hasattr(hf, "generate")):
        raise InputError("apply needs a model from load_model, or a transformers model, such as a pipeline's `.model`.")
    require_steer(steer)
    if isinstance(model, Model):
        anatomy = model.anatomy
    else:
        with evaluating(hf):
            anatomy = find_anatomy(hf)
    shape_of(hf, anatomy).check_steer(steer)
    instrument = Instrument(hf, anatomy)
    applied = Applied(instrument, Edit.of(steer))
    # Wrappers, such as an adapter's or torch.compile's, pass their calls on to this one.
    owner = getattr(inspect.unwrap(hf.generate), "__self__", hf)
    owner = owner.get_base_model() if hasattr(owner, "get_base_model") else owner
    with ExitStack() as undo:
        undo.enter_context(instrument.attached())
        undo.enter_context(wrapped(owner, applied.forward))
        undo.enter_context(wrapped(owner, applied.generate, "generate"))
        undo.enter_context(owner.register_forward_pre_hook(applied))
        undo.enter_context(torch.compiler.set_stance("force_eager"))  # a graph compiled earlier would not be steered
        yield


def require_steer(steer: Any) -> None:
    if not isinstance(steer, Steer):
        raise InputError("`steer` must be a Steer. Make one with Steer(vector, layer) or load_vector(path).")


def refuse_inside_apply(hf: Any) -> None:
    """A scoring pass holds a prompt and its candidate together, so `apply` cannot tell where the prompt ends."""
    if any(isinstance(hook, Applied) and hook.edit.at != "all" for hook in foreign_hooks(hf)):
        raise InputError(
            "Scores inside `apply` would be steered at the wrong tokens. Pass the steer itself to `score` or `audit`, "
            "outside the `with` block."
        )


class Span(NamedTuple):
    """Where a prompt's tokens lie in its padded row."""

    start: int
    end: int


class Applied:
    """Follows each call's place in its sequences, to tell the instrument which rows to edit."""

    def __init__(self, instrument: Instrument, edit: Edit) -> None:
        self.instrument, self.edit = instrument, edit
        self.prompts: list[Span] = []
        self.generating = False
        self.fed = 0  # columns so far, for a recurrent cache, which keeps no count

    def __call__(self, *_: Any) -> None:
        """As a hook it does nothing, but it tells our own engine that the model is changed."""

    def generate(self, generate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = {"inputs": args[0] if args else None} | kwargs
        self.prompts, self.fed, self.generating = _prompts(given), 0, True
        try:
            return generate(*args, **kwargs)
        finally:
            self.generating = False

    def forward(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(inspect.signature(forward).parameters, args, strict=False)) | kwargs
        batch, width = _first(given, TOKEN_INPUTS).shape[:2]
        past = self._cached(cache_among(given.values()))
        if not self.prompts or not (self.generating or past):
            self.prompts = _prompts(given)
        self.fed = past + width
        rows: list[int] = []
        for row in range(batch):
            start, end = self.prompts[row * len(self.prompts) // batch]  # beams and samples repeat each prompt
            steered = Text((0,) * (max(end, self.fed) - start), end - start - 1).span(self.edit.at)
            columns = range(max(start + steered.start, past), min(start + steered.stop, self.fed))
            rows += [row * width + column - past for column in columns]
        self.instrument.current = Pass(edited={self.edit: rows} if rows else {})
        try:
            return forward(*args, **kwargs)
        finally:
            self.instrument.current = Pass()

    def _cached(self, cache: Any) -> int:
        if cache is None:
            return 0
        attends = any(projection is not None for projection in self.instrument.anatomy.projections)
        return int(cache.get_seq_length()) if attends else self.fed


def _first(given: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((given[name] for name in names if given.get(name) is not None), None)


def _prompts(given: dict[str, Any]) -> list[Span]:
    tokens, mask = _first(given, TOKEN_INPUTS), given.get("attention_mask")
    if isinstance(mask, Tensor) and mask.ndim == 2:
        return [Span(row.index(True), len(row) - row[::-1].index(True)) for row in mask.bool().tolist()]
    return [] if tokens is None else [Span(0, tokens.shape[1])] * len(tokens)
