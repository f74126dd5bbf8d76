"""A hash of what decides a model's scores, so that one model's stored results never pass for another's.

It covers weights, adapters, vocabulary, precision and settings that are not the default. A user's hook counts by its
name and its effect on a few fixed tokens, so one that acts only on other text must be given as an intervention.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn

from steeraudit.engine import precision
from steeraudit.engine.anatomy import Anatomy
from steeraudit.engine.patching import evaluating, foreign_hooks, text_config
from steeraudit.engine.widening import values_of

PROBE_TOKENS = 32
NOT_FORMAT_1 = ("_name_or_path", "transformers_version", "architectures", "use_cache")
# These say how the model was saved or loaded. What they do to it shows in its weights.
BOOKKEEPING = (*NOT_FORMAT_1, "dtype", "quantization_config", "auto_map")

Checksum = tuple[int, ...]


class Fingerprint(NamedTuple):
    current: str
    earlier: tuple[str, ...]  # what release 0.1.0 wrote into run folders for this model


def fingerprint(hf: Any, tokenizer: Any, anatomy: Anatomy) -> Fingerprint:
    """The model's hashes, today's and the first release's.

    Today's leaves out what changes with the version of transformers: weights' names, and settings at their default.
    """
    checksums = {name: checksum for name, module in hf.named_modules() for name, checksum in _checksums(name, module)}
    adapters = [
        (module.active_adapters, module.disable_adapters, getattr(module, "scaling", None))
        for module in hf.modules()
        if hasattr(module, "base_layer") and hasattr(module, "active_adapters")
    ]
    vocabulary = sorted(tokenizer.get_vocab().items())
    prefixes = ["", *(f"{name}." for name, module in hf.named_modules() if module in anatomy.blocks)]
    # Sets, since tied weights count once or twice as the model happens to be placed.
    weights = [sorted({sum_ for name, sum_ in checksums.items() if name.startswith(prefix)}) for prefix in prefixes]
    changes = _outside_changes(hf, anatomy)
    parts = [_chosen_settings(text_config(hf)), adapters, precision.label(hf), vocabulary, weights, changes]
    current = hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]
    if foreign_hooks(hf):  # which the earlier hash could not tell apart
        return Fingerprint(current, ())

    def format_1(named: Iterable[tuple[str, Iterable[int]]]) -> str:
        settings = {name: value for name, value in text_config(hf).to_dict().items() if name not in NOT_FORMAT_1}
        described = [settings, adapters, str(hf.dtype).removeprefix("torch."), vocabulary]
        text = json.dumps(described, default=str) + "".join(f"{name}{list(sum_)}" for name, sum_ in named)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    in_memory = format_1((name, checksums[name]) for name, _ in hf.named_parameters())
    as_placed = format_1((name, w.shape if w.is_meta else checksums[name]) for name, w in hf.named_parameters())
    return Fingerprint(current, tuple(dict.fromkeys([in_memory, as_placed])))


def _checksums(prefix: str, module: nn.Module) -> list[tuple[str, Checksum]]:
    with weights_at_hand(module):
        return [(name, _checksum(weight)) for name, weight in module.named_parameters(prefix, recurse=False)]


def weights_at_hand(module: nn.Module) -> Any:
    """A context in which the module's own weights can be read, even if they are offloaded."""
    offloaded = any(weight.is_meta for weight in module.parameters(recurse=False))
    return align_module_device(module) if offloaded else nullcontext()


def _checksum(weight: Tensor) -> Checksum:
    """The sum of a weight's bits, and a sample of them. It is far quicker than a hash, and an edit changes it."""
    if weight.is_meta or not weight.numel():
        return tuple(weight.shape)
    bits = values_of(weight).reshape(-1).view(torch.uint8)
    if bits.numel() % 8 == 0 and bits.storage_offset() % 8 == 0:
        bits = bits.view(torch.int64)
    return int(bits.sum()), *bits[:: max(1, len(bits) // 16)].tolist()


def _chosen_settings(config: Any) -> dict[str, Any]:
    defaults = {}
    with suppress(TypeError, ValueError):  # a few configurations have required settings
        defaults = type(config)().to_dict()
    settings = {name: value for name, value in config.to_dict().items() if value != defaults.get(name)}
    return {name: value for name, value in settings.items() if name not in BOOKKEEPING} | {"": config.model_type}


@torch.no_grad()
def _outside_changes(hf: Any, anatomy: Anatomy) -> list[Any]:
    """The names of a user's hooks and wrappers, and the logits that the model gives with them on fixed tokens."""
    code = [getattr(hook, "__qualname__", type(hook).__name__) for hook in foreign_hooks(hf)]
    for block in anatomy.blocks:
        if not type(block).__module__.startswith("transformers"):
            code.append(type(block).__name__)
        elif "forward" in vars(block) and not hasattr(block, "_hf_hook"):  # accelerate's only moves tensors
            code.append("forward")
    if not code:
        return []
    tokens = torch.arange(PROBE_TOKENS, device=anatomy.device)[None] + anatomy.vocabulary_size // 4
    with evaluating(hf):
        return [code, _checksum(hf(input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False).logits)]
