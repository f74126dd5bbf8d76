"""Arithmetic in fewer than 32 bits, and keeping its rounding out of the scores."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from steeraudit.engine.patching import wrapped
from steeraudit.errors import InputError

INT8_LIMIT = 127
NO_BACKWARD = "an autograd kernel was not registered"  # torch's warning for a custom operator


def arithmetic(hf: Any) -> torch.dtype:
    """The coarsest type that the model computes in. PEFT turns a quantised model's other weights to float32."""
    kinds = {hf.dtype, *(getattr(module, "compute_dtype", None) for module in hf.modules())}
    return max((kind for kind in kinds if isinstance(kind, torch.dtype)), key=lambda kind: torch.finfo(kind).eps)


def describe(hf: Any) -> str:
    """Such as "bfloat16", "bfloat16 with 4-bit weights", or that with a note on the weights that are left out."""
    fused = [weight for name, weight in hf.named_parameters() if ".experts." in name and weight.ndim == 3]
    if fused and (_layers(hf, "Linear4bit") or _layers(hf, "Linear8bitLt")):  # bitsandbytes takes only linear layers
        return f"{label(hf)} outside its experts, which are in {_name(fused[0].dtype)}"
    return label(hf)


def label(hf: Any) -> str:
    """The arithmetic and the kind of quantisation. Fingerprints hold this text, so it must never change."""
    name = _name(arithmetic(hf))
    if _layers(hf, "Linear4bit"):
        return f"{name} with 4-bit weights"
    if _layers(hf, "Linear8bitLt"):
        return f"{name} with 8-bit weights"
    method = getattr(hf, "quantization_method", None)
    return f"{name} with {getattr(method, 'value', method)} weights" if method else name


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@contextmanager
def whole_gradients(hf: nn.Module) -> Iterator[None]:
    """Make gradients go through every quantised layer, or refuse them.

    A layer with no backward pass raises nothing: the gradient goes round it, by the residual, and is wrong.
    """

    def refusal(layers: str) -> InputError:
        return InputError(
            f"This needs gradients, and the model's quantised layers ({layers}) have no backward pass. "
            "Use an unquantised copy of the model."
        )

    def checked(module: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        followed = torch.is_grad_enabled() and any(getattr(given, "requires_grad", False) for given in args)
        if followed and isinstance(output, Tensor) and output.is_floating_point() and not output.requires_grad:
            raise refusal(type(module).__name__)
        return output

    with ExitStack() as undo:
        for module in _layers(hf, "Linear4bit"):
            if getattr(module.weight.quant_state, "packing_format_for_cpu", False):
                undo.enter_context(wrapped(module, partial(PackedLinear.apply, module)))
        for module in hf.modules():
            if type(module).__name__.startswith("Mxfp4"):  # gpt-oss's experts, whose routing has none either
                raise refusal(type(module).__name__)
            if getattr(hf, "is_quantized", False) and not list(module.children()):
                undo.enter_context(wrapped(module, partial(checked, module)))
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("error", f".*{NO_BACKWARD}")
        try:
            yield
        except UserWarning as warning:
            if NO_BACKWARD not in str(warning):
                raise
            raise refusal(str(warning).partition(": ")[0]) from warning


class PackedLinear(torch.autograd.Function):
    """A backward pass for the 4-bit layers that bitsandbytes repacks for a processor with AVX-512."""

    @staticmethod
    def forward(ctx: Any, module: Any, forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        ctx.module = module
        return forward(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        from bitsandbytes import matmul_4bit

        weight, identity = ctx.module.weight, torch.eye(ctx.module.in_features, dtype=torch.bfloat16)
        return None, None, gradient @ matmul_4bit(identity, weight, weight.quant_state).T.to(gradient)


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
    bias = None if module.bias is None else module.bias.to(x.dtype)
    return Int8Linear.apply(x.to(weight.device), weight, scales, bias)


class Int8Linear(torch.autograd.Function):
    """It restores the matrix again for the backward pass. Keeping each would come to a whole 16-bit model."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, scales: Tensor, bias: Tensor | None) -> Tensor:
        # Written straight into the model's type, with no float32 copy of the matrix in between.
        factors, dtype = scales[:, None] / INT8_LIMIT, x.dtype
        ctx.restored = lambda: torch.mul(weight, factors, out=torch.empty_like(weight, dtype=dtype))
        return nn.functional.linear(x, ctx.restored(), bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return gradient @ ctx.restored(), None, None, None


def _layers(hf: nn.Module, kind: str) -> list[Any]:
    library = sys.modules.get("bitsandbytes.nn")  # no such layer exists unless it has been imported
    return [module for module in hf.modules() if isinstance(module, getattr(library, kind))] if library else []
