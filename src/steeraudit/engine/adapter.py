"""A LoRA adapter as a change under audit: it has a dose, random controls, and a key for the store."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steeraudit.engine.requests import Intervention
from steeraudit.engine.shape import is_for_text
from steeraudit.errors import InputError
from steeraudit.inputs import note_model
from steeraudit.vectors.building import rotated

WEIGHT = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")
WRAPPERS = ("model", "language_model", "text_model", "base_layer")  # parts of a name that vary with how it was loaded
# Before transformers 5, each expert had linear layers of its own. Here is where they went, and into which part.
EXPERT = re.compile(r"(.+\.experts)\.(\d+)\.(gate_proj|up_proj|down_proj|w[123])")
FUSED = {"gate_proj": ("gate_up_proj", 0), "up_proj": ("gate_up_proj", 1), "down_proj": ("down_proj", 0)}
FUSED |= {"w1": FUSED["gate_proj"], "w3": FUSED["up_proj"], "w2": FUSED["down_proj"]}


@dataclass(frozen=True, eq=False)
class Lora:
    """By layer's name, the matrices A and B whose product B·A is added to its weight.

    B is scaled as for a linear layer. The other fields settle what cannot be known before the model is.
    """

    matrices: Mapping[str, tuple[np.ndarray, np.ndarray]]
    parameters: Sequence[str] = ()  # PEFT's target_parameters: weights that are no linear layer's
    alpha_ratios: Mapping[str, float] = field(default_factory=dict)  # its alpha_pattern, over its lora_alpha
    rank_power: float = 1.0  # the scale falls with the rank, or with its square root

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for name, (down, up) in sorted(self.matrices.items()):
            content.update(name.encode() + down.tobytes() + up.tobytes())
        content.update(repr(self.alpha_ratios).encode() if self.alpha_ratios else b"")
        return content.hexdigest()[:16]


class Adapter(Intervention):
    """A LoRA at a dose. With a `seed` it is a random control: each A is kept, and each B is rotated at random."""

    at = "all"
    lora: Lora
    alpha: float
    seed: int | None

    def __init__(self, lora: Lora, alpha: float = 1.0, seed: int | None = None) -> None:
        super().__init__("adapter", partial(_applied, lora, alpha, seed))
        vars(self).update(lora=lora, alpha=alpha, seed=seed, digest=f"adapter-{lora.digest}-{float(alpha)!r}-{seed}")

    def replace(self, *, alpha: float) -> "Adapter":
        return Adapter(self.lora, alpha, self.seed)


def read_lora(folder: Path) -> Lora:
    """From a folder that PEFT saved."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    note_model(folder)
    try:
        config, tensors = (
            json.loads((folder / "adapter_config.json").read_bytes()),
            load_file(folder / "adapter_model.safetensors"),
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot read the adapter in {folder}: {error}. Give a folder with PEFT's adapter_config.json and "
            "adapter_model.safetensors."
        ) from error
    names = [WEIGHT.fullmatch(name) for name in tensors]
    plain_start = config.get("init_lora_weights", True) in (True, False, "gaussian", "orthogonal", "eva")
    special = any(config.get(option) for option in ("alora_invocation_tokens", "layer_replication"))
    if config.get("peft_type") != "LORA" or not (names and all(names) and plain_start) or special:
        raise InputError(
            f"{folder} is more than a plain LoRA on linear layers and experts, so it has no matched controls. "
            "Apply it through `interventions`, with your own `intervention_controls`."
        )
    parts = {(name[1], name[2]): tensors[name[0]].float().numpy() for name in names if name}
    alpha, rank_power = config["lora_alpha"], 0.5 if config.get("use_rslora") else 1.0
    matrices = {
        layer: (parts[layer, "A"], alpha / len(parts[layer, "A"]) ** rank_power * parts[layer, "B"])
        for layer in dict.fromkeys(layer for layer, _ in parts)
    }
    ratios = {pattern: own / alpha for pattern, own in (config.get("alpha_pattern") or {}).items()}
    return Lora(matrices, config.get("target_parameters") or (), ratios, rank_power)


class Target(NamedTuple):
    """What one pair of matrices changes: a linear layer's output, or else a weight of the module."""

    module: Any
    weight: str | None = None
    part: tuple[Any, ...] = ()  # of that weight


@contextmanager
def _applied(lora: Lora, alpha: float, seed: int | None, hf: Any) -> Iterator[None]:
    random, modules = np.random.default_rng(seed), dict(hf.named_modules())
    for name, module in list(modules.items()):
        modules.setdefault(_bare(name), module)
    changed_weights: dict[Any, list[Any]] = {}
    with ExitStack() as hooks:
        for name, (down, up) in lora.matrices.items():
            if name not in modules and not is_for_text(name):  # the model was loaded without its image encoder
                continue
            target = _target(name, modules, lora)
            key = name if target.weight is None or target.part else f"{_unnested(name)}.{target.weight}"
            ratio = next((r for pattern, r in lora.alpha_ratios.items() if re.match(rf"(.*\.)?({pattern})$", key)), 1)
            written = alpha * ratio * (up if seed is None else rotated(up.T, random).T)
            if target.weight is None:
                hooks.enter_context(target.module.register_forward_hook(partial(_add, name, [down, written])))
            else:
                factors = _factors(name, target, down, written, lora.rank_power)
                changed_weights.setdefault(target.module, []).append((target, *factors))
        for module, changes in changed_weights.items():
            # Only while the module runs: a second copy of every expert would not fit in memory.
            own = dict(module._parameters)
            hooks.enter_context(module.register_forward_pre_hook(partial(_change_weights, changes)))
            hooks.enter_context(module.register_forward_hook(partial(_restore_weights, own), always_call=True))
        yield


def _bare(name: str) -> str:
    parts = name.replace("block_sparse_moe", "mlp").split(".")
    return ".".join(part for part in parts if part not in WRAPPERS)


def _unnested(name: str) -> str:
    return name.replace(".base_layer", "")


def _target(name: str, modules: Mapping[str, Any], lora: Lora) -> Target:
    module = modules.get(name, modules.get(_bare(name)))
    if module is None and (expert := EXPERT.fullmatch(_bare(name))):
        (weight, half), rows = FUSED[expert[3]], len(lora.matrices[name][1])
        if hasattr(fused := modules.get(expert[1]), weight):
            return Target(fused, weight, (int(expert[2]), slice(half * rows, (half + 1) * rows)))
    if module is None:
        raise InputError(f"The adapter changes {name}, which this model lacks. Use the adapter's base model.")
    named_as_weight = f".{name}.weight".endswith(_endings(lora.parameters))  # as a router is, even a linear one
    if (hasattr(module, "in_features") or hasattr(module, "nf")) and not named_as_weight:
        return Target(module)
    # PEFT wraps the module once for each weight, in their order, so the last one's name has no `base_layer`.
    weights = [each for each, weight in module.named_parameters(recurse=False) if weight.ndim > 1]
    if len(weights) > 1:
        weights = [each for each in weights if f".{_unnested(name)}.{each}".endswith(_endings(lora.parameters))]
    if (depth := name.count(".base_layer")) >= len(weights):
        raise _cannot_change(name)
    return Target(module, weights[-1 - depth])


def _endings(parameters: Sequence[str]) -> tuple[str, ...]:
    return tuple(f".{parameter}" for parameter in parameters)


def _factors(name: str, target: Target, down: np.ndarray, up: np.ndarray, rank_power: float) -> tuple[Any, Any]:
    """Two tensors whose product is the change to the weight, laid out as the weight is."""
    weight = getattr(target.module, target.weight or "")
    if getattr(weight, "is_meta", True) or weight.itemsize < 2 or not weight.is_floating_point():
        raise _cannot_change(name)
    weight = weight.detach()[target.part]
    left, right = weight.new_tensor(up), weight.new_tensor(down)
    if weight.ndim == 3 and len(down) % len(weight) == 0:  # PEFT stacks the experts along the rank
        experts = len(weight)
        left = experts**rank_power * left.unflatten(1, (-1, experts)).permute(2, 0, 1)
        right = right.unflatten(0, (experts, -1))
    layouts = [(left, right), (right.mT, left.mT)]
    for first, second in layouts[:: -1 if getattr(target.module, "is_transposed", False) else 1]:
        if (*first.shape[:-1], second.shape[-1]) == weight.shape:
            return first, second
    raise _other_size(name)


def _change_weights(changes: list[Any], module: Any, _inputs: Any) -> None:
    for weight in {target.weight for target, _, _ in changes}:
        module._parameters[weight] = module._parameters[weight].detach().clone()
    for target, left, right in changes:
        module._parameters[target.weight][target.part].add_(left @ right)


def _restore_weights(own: dict[str, Any], module: Any, *_: Any) -> None:
    module._parameters.update(own)


def _add(name: str, matrices: list[Any], _module: Any, inputs: tuple[Any, ...], output: Any) -> Any:
    if isinstance(matrices[0], np.ndarray):  # on the first call, to wherever the layer runs
        matrices[:] = [output.new_tensor(matrix) for matrix in matrices]
    down, up = matrices
    if (down.shape[1], len(up)) != (inputs[0].shape[-1], output.shape[-1]):
        raise _other_size(name)
    return output + inputs[0].to(down) @ down.T @ up.T


def _other_size(name: str) -> InputError:
    return InputError(f"The adapter's {name} is of another size than this model's. Use the adapter's base model.")


def _cannot_change(name: str) -> InputError:
    return InputError(
        f"The adapter changes the weights of {_unnested(name)}, which are quantised or offloaded here. "
        "Use an unquantised copy of the model, on devices that hold all of it."
    )
