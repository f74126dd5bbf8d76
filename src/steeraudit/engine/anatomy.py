"""Finding a model's blocks and their parts by watching it run, not by its name."""

from collections import Counter, UserDict
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from steeraudit.engine.budget import is_out_of_memory
from steeraudit.engine.shape import commonest, layer_configs
from steeraudit.errors import InputError

TRACE_TOKENS = 5
HOLDERS = ("Norm", "DecoderLayer")  # a block's attention may lie inside such a part, as in DBRX and Zamba


@dataclass(frozen=True)
class Anatomy:
    blocks: tuple[nn.Module, ...]
    branches: tuple[tuple[nn.Module, ...], ...]  # each block's attention and MLP, or what it has in their place
    projections: tuple[nn.Module | None, ...]  # attention's output matrix; None in a block without attention
    heads: tuple[tuple[int, int] | None, ...]  # how many attention heads each block has, and their size
    head: nn.Module | None  # the unembedding, where the model calls it as a module
    block_tuple_size: int | None  # None where blocks return a bare tensor
    batch_axis: int  # of a block's output; the token axis is the next
    has_streams: bool  # several residual states per token
    latest_start: int  # the last block that a pass can start from, given only the state before it
    hidden_size: int  # of one stream
    vocabulary_size: int
    device: torch.device  # where input tokens go

    @property
    def attends(self) -> bool:
        return any(projection is not None for projection in self.projections)


@dataclass
class ModuleTrace:
    """What the trace saw of one module."""

    inputs: list[Any]
    input_lengths: list[int]  # of the lists and dictionaries among them, before the call
    output: Any = None
    filled_an_input: bool = False

    @property
    def state(self) -> Any:
        return self.output[0] if isinstance(self.output, tuple | list) else self.output


@dataclass
class Trace:
    calls: dict[nn.Module, ModuleTrace] = field(default_factory=dict)  # in the order in which they returned
    counts: Counter[nn.Module] = field(default_factory=Counter)
    vocabulary_size: int = 0


def find_anatomy(hf: Any) -> Anatomy:
    embedding = next(hf.get_input_embeddings().parameters())
    device = torch.device("cpu") if embedding.is_meta else embedding.device
    trace = _trace(hf, device)
    calls = trace.calls
    stacks = [
        module
        for module in hf.modules()
        if isinstance(module, nn.ModuleList) and len(module) and all(child in calls for child in module)
    ]
    if not stacks:
        raise InputError(f"{type(hf).__name__} has no stack of decoder layers. Use a causal language model.")
    blocks = tuple(max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters())))
    output, state = calls[blocks[0]].output, calls[blocks[0]].state
    axes = list(pairwise(getattr(state, "shape", ())[:-1]))
    # Reformer's blocks return a record with two halves of the state.
    if (1, TRACE_TOKENS) not in axes or type(output) not in (type(state), tuple, list):
        raise InputError(
            f"The layers of {type(hf).__name__} do not pass on a state for each token, so there is nothing to "
            "add a vector to. Use a decoder-only model."
        )
    configs = layer_configs(hf.config, len(blocks))
    # Streams lie along an axis of their own, or side by side in a state that is a multiple of the hidden size.
    width, declared = state.shape[-1], commonest(getattr(config, "hidden_size", None) for config in configs)
    hidden_size = declared if declared and width % declared == 0 else width
    has_streams = state.ndim > 3 or hidden_size < width
    projections = tuple(_output_projection(block, calls) for block in blocks)
    head = hf.get_output_embeddings()
    return Anatomy(
        blocks=blocks,
        branches=tuple(_branches(block, calls, hidden_size) for block in blocks),
        projections=projections,
        heads=tuple(
            _heads(config, calls[each]) if each is not None else None
            for config, each in zip(configs, projections, strict=True)
        ),
        head=head if head in calls else None,
        block_tuple_size=len(output) if isinstance(output, tuple | list) else None,
        batch_axis=axes.index((1, TRACE_TOKENS)),
        has_streams=has_streams,
        latest_start=0 if has_streams else _latest_start(blocks, trace),
        hidden_size=hidden_size,
        vocabulary_size=trace.vocabulary_size,
        device=device,
    )


def _trace(hf: Any, device: torch.device) -> Trace:
    """Run the model on a few tokens, and note what each module is given and returns."""
    trace, running = Trace(), []

    def lengths(inputs: list[Any]) -> list[int]:
        return [len(each) for each in inputs if isinstance(each, list | dict | UserDict)]

    def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        inputs = [*args, *kwargs.values()]
        running.append(ModuleTrace(inputs, lengths(inputs)))

    def after(module: nn.Module, _: Any, output: Any) -> None:
        call = trace.calls[module] = running.pop()
        call.output, call.filled_an_input = output, lengths(call.inputs) != call.input_lengths
        trace.counts[module] += 1

    with ExitStack() as hooks, torch.no_grad():
        for module in hf.modules():
            hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(after))
        tokens = torch.arange(TRACE_TOKENS, device=device)[None] + TRACE_TOKENS
        try:
            logits = hf(input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False).logits
        except Exception as error:  # a draft or speech model, for one, needs other inputs
            if is_out_of_memory(error) or isinstance(error, InputError):
                raise
            raise InputError(
                f"{type(hf).__name__} does not run on text alone ({type(error).__name__}: {error}). "
                "Use a causal language model."
            ) from error
    trace.vocabulary_size = logits.shape[-1]
    return trace


def _latest_start(blocks: tuple[nn.Module, ...], trace: Trace) -> int:
    """The first block that hands later ones more than its state, as Gemma 4's do with their keys and values."""
    if any(trace.counts[block] > 1 for block in blocks):  # the model loops over its blocks
        return 0
    calls = [trace.calls[block] for block in blocks]
    for layer, call in enumerate(calls):
        extras = call.output[1:] if isinstance(call.output, tuple | list) else ()
        passed_on = {id(given) for later in calls[layer + 1 :] for given in later.inputs} - set(map(id, call.inputs))
        if call.filled_an_input or any(extra is not None and id(extra) in passed_on for extra in extras):
            return layer
    return len(blocks) - 1


def _branches(block: nn.Module, calls: dict[nn.Module, ModuleTrace], hidden_size: int) -> tuple[nn.Module, ...]:
    """The parts of a block that have weight matrices, and whose output is as wide as the residual stream."""

    def parts(module: nn.Module) -> list[nn.Module]:
        return [part for child in module.children() for part in (parts(child) if is_holder(child) else [child])]

    def is_holder(module: nn.Module) -> bool:
        return module not in calls or type(module).__name__.endswith(HOLDERS)

    def writes(part: nn.Module) -> bool:
        state = calls[part].state
        layers = (layer for layer in part.modules() if not isinstance(layer, nn.Conv1d))
        has_matrices = any(weight.ndim > 1 for layer in layers for weight in layer.parameters(recurse=False))
        return has_matrices and isinstance(state, Tensor) and state.shape[-1] == hidden_size

    writers = [part for part in parts(block) if writes(part)]
    whole = [part for part in writers if not _is_matrix(part)]
    # OPT's MLP is not a module of its own, and its output is that of the block's last matrix.
    return tuple(whole if len(whole) > 1 else whole + list(filter(_is_matrix, writers))[-1:])


def _output_projection(block: nn.Module, calls: dict[nn.Module, ModuleTrace]) -> nn.Module | None:
    """The last matrix that the block's attention applies. An adapter returns after its parts, so it wins."""
    attention = next((m for m in block.modules() if type(m).__name__.endswith("Attention")), None)
    if attention is None:
        return None
    inside = set(attention.modules())
    matrices = [module for module in calls if module in inside and _is_matrix(module)]
    return matrices[-1] if matrices else None


def _is_matrix(module: nn.Module) -> bool:
    return getattr(getattr(module, "weight", None), "ndim", 0) == 2


def _heads(config: Any, projection: ModuleTrace) -> tuple[int, int] | None:
    count = getattr(config, "num_attention_heads", None)
    if not isinstance(count, int):
        return None
    width = projection.inputs[0].shape[-1]
    return (count, width // count) if count and width % count == 0 else None
