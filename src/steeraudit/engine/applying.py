"""`apply`: a steer around the user's own calls to a model."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steeraudit.engine.anatomy import find_anatomy
from steeraudit.engine.model import Model, shape_of
from steeraudit.engine.passes import Edit, Instrument, Pass, named_cache
from steeraudit.engine.patching import evaluating, foreign_hooks, unwrapped, wrapped
from steeraudit.engine.text import Text
from steeraudit.errors import InputError
from steeraudit.vectors.steer import Steer

TOKEN_INPUTS = ("input_ids", "inputs", "inputs_embeds")
OTHER_CACHES = ("state", "cache", "cache_params")
HISTORY = "_steeraudit_history"  # the attribute in which a cache, and any copy of it, holds its `History` by steer


@contextmanager
def apply(model: Any, steer: Steer) -> Iterator[None]:
    """Steer every call to the model inside the block: `generate`, a pipeline, or a forward pass.

        with apply(model, load_vector("happy.gguf")):
            model.generate(**inputs)

    `model` is from `load_model`, or a transformers model. The prompt is what `generate` is given. In a forward pass
    of your own it is the whole input, and what you then feed through the same cache is the reply.

    A call in which the steer's tokens cannot be found, or were already cached without it, raises `InputError`.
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
    applied = Applied(instrument, steer.on_blocks(len(anatomy.blocks)))
    owner = unwrapped(hf)
    with ExitStack() as undo:
        undo.enter_context(instrument.attached())
        for module in instrument.models:
            undo.enter_context(wrapped(module, applied.forward))
        for block in anatomy.blocks:
            undo.enter_context(wrapped(block, applied.block))
        undo.enter_context(wrapped(owner, applied.generate, "generate"))
        if hasattr(owner, "init_continuous_batching"):
            undo.enter_context(wrapped(owner, applied.batch_continuously, "init_continuous_batching"))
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


class History(NamedTuple):
    """What went through a cache under one steer."""

    prompts: list[Span]
    length: int  # in columns. A recurrent cache may keep no count of its own.


class Applied:
    """Follows each call's place in its sequences, to tell the instrument which rows to edit."""

    def __init__(self, instrument: Instrument, steer: Steer) -> None:
        self.instrument, self.edit, self.digest = instrument, Edit.of(steer), steer.digest
        self.prompts: list[Span] | None = None  # of the `generate` that is running
        self.prompts_are_masked = False
        self.has_begun = False  # whether it has called the model yet
        self.in_forward = False
        self.last_pass = Pass()
        self.last_history: History | None = None

    def __call__(self, *_: Any) -> None:
        """As a hook it does nothing, but it tells our own engine that the model is changed."""

    def generate(self, generate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.prompts is not None:  # the model drafts for itself, from the prompt and the reply so far
            return generate(*args, **kwargs)
        given = dict(zip(("inputs", "generation_config"), args, strict=False)) | kwargs
        settings = (given.get("generation_config"), unwrapped(self.instrument.hf).generation_config)
        scales = [given.get("guidance_scale"), *(getattr(each, "guidance_scale", None) for each in settings)]
        if next((scale for scale in scales if scale is not None), 1) != 1:
            self._require_every_token("Guidance runs a second prompt between the steps of the first")
        self.prompts, self.prompts_are_masked, self.has_begun = _prompts(given), _mask(given) is not None, False
        try:
            return generate(*args, **kwargs)
        finally:
            self.prompts = None

    def batch_continuously(self, start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._require_every_token("Continuous batching packs many sequences into one row")
        return start(*args, **kwargs)

    def block(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self.in_forward:
            raise InputError(
                "`apply` cannot tell which tokens a layer holds when it is called alone, as gradient checkpointing "
                "does. Call the model itself, with gradient checkpointing off."
            )
        return forward(*args, **kwargs)

    def forward(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.in_forward:  # the model is calling the one inside it
            return forward(*args, **kwargs)
        given = dict(zip(inspect.signature(forward).parameters, args, strict=False)) | kwargs
        batch, width = _first(given, TOKEN_INPUTS).shape[:2]
        if _is_packed(given):
            self._require_every_token("This call packs several sequences into one row")
        cache = named_cache(given)[1]
        if cache is None and _first(given, OTHER_CACHES) is not None:  # RWKV's state, say, which can hold no history
            history = self.last_history
        else:
            history = getattr(cache, HISTORY, {}).get(self.digest)
        past = self._cached_length(cache, history)
        prompts = self._prompts_for(given, past, history)
        if past and not (self.prompts and self.has_begun):
            self._require_steered(prompts, past, history, batch)
        self.has_begun = True
        steered = self._steered(prompts, batch, range(past, past + width))
        rows = [row * width + column - past for row, columns in enumerate(steered) for column in columns]
        plan = Pass(edited={self.edit: rows} if rows else {}, fed=(batch, width))
        if (plan.edited, plan.fed) != (self.last_pass.edited, self.last_pass.fed):  # or else it is already uploaded
            self.last_pass = plan
        self.instrument.current, self.in_forward = self.last_pass, True
        try:
            output = forward(*args, **kwargs)
        finally:
            self.instrument.current, self.in_forward = Pass(), False
        if cache is None:
            returned: dict[Any, Any] = output if isinstance(output, dict) else dict(enumerate(output))
            cache = named_cache(returned)[1]
        self.last_history = History(prompts, past + width)
        if cache is not None:
            vars(cache).setdefault(HISTORY, {})[self.digest] = self.last_history
        return output

    def _cached_length(self, cache: Any, history: History | None) -> int:
        attending = [layer for layer, each in enumerate(self.instrument.anatomy.projections) if each is not None]
        if cache is not None and attending:  # RecurrentGemma's first layers keep no count
            return int(cache.get_seq_length()) or int(cache.get_seq_length(attending[0]))
        return history.length if history else 0

    def _prompts_for(self, given: dict[str, Any], past: int, history: History | None) -> list[Span]:
        if self.prompts is None:
            goes_on = history and past >= max(prompt.end for prompt in history.prompts)
            return history.prompts if history and goes_on else _prompts(given, past)
        if not self.prompts:  # `generate` was given nothing, and starts from a BOS
            self.prompts = _prompts(given, past)
        elif not (self.has_begun or self.prompts_are_masked) and (mask := _mask(given)) is not None:
            # `generate` has worked out the padding by itself.
            self.prompts = [Span(int(row.argmax()), self.prompts[0].end) for row in mask.int()]
        return self.prompts

    def _steered(self, prompts: list[Span], batch: int, columns: range) -> list[range]:
        """Those of the columns that the steer acts on, in each row."""
        if self.edit.at == "all":
            return [columns] * batch
        steered = []
        for row in range(batch):
            start, end = prompts[row * len(prompts) // batch]  # beams and samples repeat each prompt
            span = Text((0,) * (max(end, columns.stop) - start), end - start - 1).span(self.edit.at)
            steered.append(range(max(start + span.start, columns.start), min(start + span.stop, columns.stop)))
        return steered

    def _require_steered(self, prompts: list[Span], past: int, history: History | None, batch: int) -> None:
        """Refuse a cache that is steered at other tokens than this call would have steered."""
        found = (
            self._steered(history.prompts, batch, range(min(past, history.length))) if history else [range(0)] * batch
        )
        if found != self._steered(prompts, batch, range(past)):
            raise InputError(
                f"The cache holds tokens that were not steered as at={self.edit.at!r} asks for this prompt. Fill it "
                "outside the `with` block for a steer that starts after its tokens, and inside it for at='all'."
            )

    def _require_every_token(self, reason: str) -> None:
        if self.edit.at != "all":
            raise InputError(
                f"{reason}, so `apply` cannot find the tokens at={self.edit.at!r}. "
                "Use plain `generate` on padded prompts, or a steer with at='all'."
            )


def _first(given: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((given[name] for name in names if given.get(name) is not None), None)


def _mask(given: dict[str, Any]) -> Tensor | None:
    mask = given.get("attention_mask")
    return mask if isinstance(mask, Tensor) and mask.ndim == 2 else None


def _prompts(given: dict[str, Any], past: int = 0) -> list[Span]:
    """Where the prompts lie, if they are what a cache of `past` columns holds and then this input."""
    if (mask := _mask(given)) is not None:
        return [Span(row.index(True), len(row) - row[::-1].index(True)) for row in mask.bool().tolist()]
    tokens = _first(given, TOKEN_INPUTS)
    return [] if tokens is None else [Span(0, past + len(row)) for row in tokens]


def _is_packed(given: dict[str, Any]) -> bool:
    positions = given.get("position_ids")
    if isinstance(positions, Tensor) and positions.shape[-1] > 1 and given.get("attention_mask") is None:
        return bool((positions.diff() < 0).any()) or "cu_seq_lens_q" in given
    return given.get("cu_seq_lens_q") is not None
