"""Temporary changes to a model, each undone on the way out, also after an error."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial, update_wrapper
from typing import Any

import torch
from torch import nn


@contextmanager
def overridden(module: nn.Module, **attributes: Any) -> Iterator[None]:
    earlier = {name: vars(module)[name] for name in attributes if name in vars(module)}  # as accelerate's `forward`
    vars(module).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(module)[name]
        vars(module).update(earlier)


def wrapped(module: nn.Module, wrapper: Callable[..., Any], method: str = "forward") -> AbstractContextManager[None]:
    """Call `wrapper(forward, *args, **kwargs)` in place of the module's `forward`, or of another method."""
    own = getattr(module, method)
    return overridden(module, **{method: update_wrapper(partial(wrapper, own), own)})


@contextmanager
def evaluating(hf: nn.Module) -> Iterator[None]:
    """Turn dropout and compilation off. A model with a soft cap gets eager attention, since SDPA ignores the cap."""
    training = [module for module in hf.modules() if module.training]
    # Passes come in many shapes, and a compiled model would be compiled again for each.
    with ExitStack() as undo, torch.compiler.set_stance("force_eager"):
        for module in training:
            module.training = False
            undo.callback(setattr, module, "training", True)
        config = text_config(hf)
        if getattr(config, "attn_logit_softcapping", None) and config._attn_implementation == "sdpa":
            undo.enter_context(attention_named(hf, "eager"))
        yield


@contextmanager
def frozen(hf: nn.Module) -> Iterator[None]:
    """Gradients are only ever for a steer, so nothing is kept for the weights' own."""
    learning = [weight for weight in hf.parameters() if weight.requires_grad and not weight.is_inference()]
    with ExitStack() as undo:
        for weight in learning:
            weight.requires_grad_(False)
            undo.callback(weight.requires_grad_, True)
        yield


@contextmanager
def attention_named(hf: nn.Module, name: str) -> Iterator[None]:
    config = text_config(hf)
    before = config._attn_implementation
    config._attn_implementation = {"": name}  # the key "" leaves sub-configurations alone
    try:
        yield
    finally:
        config._attn_implementation = {"": before}


def unwrapped(hf: Any) -> Any:
    """The transformers model inside wrappers that pass their calls on, such as PEFT's and torch.compile's."""
    inner = getattr(hf, "_orig_mod", hf)
    return unwrapped(inner.get_base_model()) if hasattr(inner, "get_base_model") else inner


def text_config(hf: Any) -> Any:
    return hf.config.get_text_config()


def foreign_hooks(hf: nn.Module) -> list[Callable[..., Any]]:
    """Someone else's hooks on the model; they may count on seeing whole sequences."""
    return [
        hook
        for module in hf.modules()
        for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        if not (getattr(hook, "__module__", None) or "").startswith("transformers.")
    ]
