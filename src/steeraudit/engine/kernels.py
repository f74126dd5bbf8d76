"""Which of torch's kernels do the work.

PyTorch sends float32 matrix products to MKL, which on AMD processors can run at half the rate of the
oneDNN kernels that ship in the same build. Both compute in full float32.

On recent GPUs it tries cuDNN's attention first, which makes a slow plan for each new shape. Ours rarely recur.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from steeraudit.engine.patching import wrapped

FEWEST_ROWS = 4  # below this, a product only streams the weights, and MKL starts sooner


@cache
def has_onednn() -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return on_x86 and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not has_onednn() or x.numel() < FEWEST_ROWS * x.shape[-1]:
        return nn.functional.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class FrozenLinear(torch.autograd.Function):
    """`linear` with a gradient for its input alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradient.contiguous(), ctx.weight.t()), None, None


@contextmanager
def fast_kernels(hf: nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        torch.backends.cuda.enable_cudnn_sdp(False)
        for module in hf.modules() if has_onednn() else ():
            if type(module) is nn.Linear and "forward" not in vars(module) and _suits(module.weight):
                undo.enter_context(wrapped(module, partial(_forward, module)))
        yield


def _suits(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and type(tensor) in (Tensor, nn.Parameter)


def _forward(module: nn.Linear, forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if x.dtype != torch.float32:
        return forward(x)
    if torch.is_grad_enabled():
        return FrozenLinear.apply(x, module.weight, module.bias)
    return linear(x, module.weight, module.bias)
