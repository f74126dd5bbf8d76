"""Arithmetic in fewer than 32 bits, and keeping its rounding out of the scores."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from steeraudit.engine.patching import wrapped

INT8_LIMIT = 127


def arithmetic(hf: Any) -> torch.dtype:
    """The coarsest type that the model computes in. PEFT turns a quantised model's other weights to float32."""
    kinds = {hf.dtype, *(getattr(module, "compute_dtype", None) for module in hf.modules())}
    return max((kind for kind in kinds if isinstance(kind, torch.dtype)), key=lambda kind: torch.finfo(kind).eps)


def describe(hf: Any) -> str:
    """Such as "bfloat16", or "bfloat16 with 4-bit weights"."""
    name = str(arithmetic(hf)).removeprefix("torch.")
    if _layers(hf, "Linear4bit"):
        return f"{name} with 4-bit weights"
    if _layers(hf, "Linear8bitLt"):
        return f"{name} with 8-bit weights"
    method = getattr(hf, "quantization_method", None)
    return f"{name} with {getattr(method, 'value', method)} weights" if method else name


class ExactLogits(TorchFunctionMode):
    """While a 16-bit output layer runs, compute some tokens' logits again in float32.

    In bfloat16 a logit near 20 moves in steps of 0.125, which is as large as many effects. This acts on the
    product itself, so the model's own scaling and soft cap follow, and adapters and offloaded weights work.
    """

    def __init__(self, tokens: Sequence[int], vocabulary_size: int) -> None:
        super().__init__()
        self.tokens, self.vocabulary_size = tokens, vocabulary_size

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        logits = func(*args, **kwargs)
        if func is not nn.functional.linear or logits.shape[-1] < self.vocabulary_size or logits.itemsize > 2:
            return logits
        state, weight, bias = [*args, kwargs.get("bias")][:3]
        tokens = torch.tensor(self.tokens, dtype=torch.long, device=weight.device)
        exact = func(state.float(), weight[tokens].float(), None if bias is None else bias[tokens].float())
        return logits.float().index_copy_(-1, tokens, exact)


@contextmanager
def unrounded_activations(hf: nn.Module) -> Iterator[None]:
    """Make 8-bit layers multiply by their weights and round nothing else.

    bitsandbytes rounds the activations to 8 bits too, but for the columns where any row of the batch is large.
    A prompt's score would then depend on its neighbours.
    """
    with ExitStack() as undo:
        for module in _layers(hf, "Linear8bitLt"):
            undo.enter_context(wrapped(module, partial(_int8_forward, module)))
        yield


def _int8_forward(module: Any, forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    weight = module.weight.data
    if weight.dtype != torch.int8 or weight.is_meta:
        return forward(x)
    scales = module.weight.SCB if module.state.SCB is None else module.state.SCB  # they move on the first call
    restored = (weight * (scales[:, None] / INT8_LIMIT)).to(x.dtype)
    return nn.functional.linear(x.to(weight.device), restored, None if module.bias is None else module.bias.to(x.dtype))


def _layers(hf: nn.Module, kind: str) -> list[nn.Module]:
    library = sys.modules.get("bitsandbytes.nn")  # no such layer exists unless it has been imported
    return [module for module in hf.modules() if isinstance(module, getattr(library, kind))] if library else []
