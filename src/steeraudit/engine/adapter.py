"""A LoRA adapter as a change under audit: it has a dose, random controls, and a key for the store."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.engine.requests import Intervention
from steeraudit.errors import InputError
from steeraudit.vectors.building import rotated

WEIGHT = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")


class Lora:
    """By layer's name, the matrices A and B whose product B·A is added to its weight."""

    def __init__(self, matrices: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> None:
        self.matrices = matrices

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for name, (down, up) in sorted(self.matrices.items()):
            content.update(name.encode() + down.tobytes() + up.tobytes())
        return content.hexdigest()[:16]


class Adapter(Intervention):
    """With a `seed`, each layer reads what the adapter reads, and writes as much in random directions."""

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
    special = any(config.get(option) for option in ("alpha_pattern", "alora_invocation_tokens", "layer_replication"))
    if config.get("peft_type") != "LORA" or not (names and all(names) and plain_start) or special:
        raise InputError(
            f"{folder} is more than a plain LoRA on linear layers, so it has no matched controls. "
            "Apply it through `interventions`, with your own `intervention_controls`."
        )
    parts = {(name[1], name[2]): tensors[name[0]].float().numpy() for name in names if name}
    matrices = {}
    for layer in dict.fromkeys(layer for layer, _ in parts):
        rank = len(parts[layer, "A"])
        scale = config["lora_alpha"] / (rank**0.5 if config.get("use_rslora") else rank)
        matrices[layer] = parts[layer, "A"], scale * parts[layer, "B"]
    return Lora(matrices)


@contextmanager
def _applied(lora: Lora, alpha: float, seed: int | None, hf: Any) -> Iterator[None]:
    random, modules = np.random.default_rng(seed), dict(hf.named_modules())
    with ExitStack() as hooks:
        for name, (down, up) in lora.matrices.items():
            if name not in modules:
                raise InputError(f"The adapter changes {name}, which this model lacks. Use the adapter's base model.")
            written = alpha * (up if seed is None else rotated(up.T, random).T)
            hooks.enter_context(modules[name].register_forward_hook(partial(_add, name, [down, written])))
        yield


def _add(name: str, matrices: list[Any], _module: Any, inputs: tuple[Any, ...], output: Any) -> Any:
    if isinstance(matrices[0], np.ndarray):  # on the first call, to wherever the layer runs
        matrices[:] = [output.new_tensor(matrix) for matrix in matrices]
    down, up = matrices
    if (down.shape[1], len(up)) != (inputs[0].shape[-1], output.shape[-1]):
        raise InputError(f"The adapter's {name} is of another size than this model's. Use the adapter's base model.")
    return output + inputs[0].to(down) @ down.T @ up.T
