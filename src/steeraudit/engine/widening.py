"""float32 arithmetic in half the memory: a checkpoint's 16-bit matrices stay so, and are widened as they are used."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from steeraudit.engine import kernels

NARROW = (torch.bfloat16, torch.float16)
PIECE_BYTES = 2**21  # for each thread, so that a widened piece is multiplied while it is in the processor's cache
PIECE_ALIGNMENT = 64  # rows
IN_ONE_THREAD = "HF_DEACTIVATE_ASYNC_LOAD"  # transformers' switch
WITHOUT_VALUES = {
    *("device", "dtype", "grad", "grad_fn", "is_cpu", "is_leaf", "is_meta", "ndim", "requires_grad", "shape"),
    *("__len__", "dim", "element_size", "is_floating_point", "is_inference", "numel", "requires_grad_", "size"),
}


class NarrowWeight(nn.Parameter):
    """A float32 matrix that is held in 16 bits, for as long as it is only multiplied by or looked up in.

    Any other use, such as editing, training or saving, first turns it into an ordinary parameter.
    """

    held: Tensor

    @classmethod
    def of(cls, held: Tensor) -> "NarrowWeight":
        weight = cls(torch.tensor(torch.nan, dtype=torch.float32).expand(held.shape))  # which takes no memory
        weight.held = held
        return weight

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ in ("__get__", "__set__") else func.__name__  # type: ignore[attr-defined]
        with torch._C.DisableTorchFunctionSubclass():
            if name in WITHOUT_VALUES:
                return func(*args, **kwargs)
            weight = args[1] if len(args) > 1 else None
            if isinstance(weight, cls) and not (weight.requires_grad and torch.is_grad_enabled()):
                if func is nn.functional.linear:
                    product, bias = WideningLinear.apply(args[0], weight.held), [*args, kwargs.get("bias")][2]
                    return product if bias is None else product + bias
                if func is nn.functional.embedding and kwargs.get("max_norm") is None:
                    return weight.held[args[0]].float()
        for given in torch.utils._pytree.tree_leaves((args, kwargs)):
            if isinstance(given, cls):
                given.widen()
        return func(*args, **kwargs)

    def widen(self) -> None:
        self.__class__ = nn.Parameter  # type: ignore[assignment]
        with torch.inference_mode(False):
            self.data = vars(self).pop("held").float()

    def __deepcopy__(self, memo: dict[int, Any]) -> "NarrowWeight":
        return memo.setdefault(id(self), NarrowWeight.of(self.held).requires_grad_(self.requires_grad))


class WideningLinear(torch.autograd.Function):
    """With a gradient for its input alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, held: Tensor) -> Tensor:
        ctx.held, rows = held, x.contiguous()
        product = x.new_empty((*x.shape[:-1], len(held)))
        for outputs, piece in _pieces(held):
            product[..., outputs] = kernels.linear(rows, piece)
        return product

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, None]:
        parts = (kernels.linear(gradient[..., at].contiguous(), piece.t()) for at, piece in _pieces(ctx.held))
        return sum(parts), None


def _pieces(held: Tensor) -> Iterator[tuple[slice, Tensor]]:
    rows = PIECE_BYTES * torch.get_num_threads() // (4 * held.shape[1])
    rows = max(PIECE_ALIGNMENT, rows - rows % PIECE_ALIGNMENT)
    room = torch.empty(min(rows, len(held)), held.shape[1], dtype=torch.float32)
    for start in range(0, len(held), rows):
        piece = held[start : start + rows]
        yield slice(start, start + rows), room[: len(piece)].copy_(piece)


def values_of(weight: Tensor, rows: Any = ...) -> Tensor:
    """Some rows of any weight, without widening it for good."""
    return weight.held[rows].float() if isinstance(weight, NarrowWeight) else weight.detach()[rows]


class _KeepingNarrow(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_widening = func is Tensor.to and kwargs.get("dtype") == torch.float32
        if is_widening and args[0].dtype in NARROW and args[0].ndim == 2 and args[0].is_cpu:
            return NarrowWeight.of(args[0])
        return func(*args, **kwargs)


@contextmanager
def keeping_narrow() -> Iterator[None]:
    """While a model loads in float32 on a CPU. Loading it in 16 bits would round whatever is not stored in them."""
    before = os.environ.get(IN_ONE_THREAD, "0")
    os.environ[IN_ONE_THREAD] = "1"  # a mode holds only in the thread that enters it
    try:
        with _KeepingNarrow():
            yield
    finally:
        os.environ[IN_ONE_THREAD] = before
