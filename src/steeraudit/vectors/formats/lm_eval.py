"""The file behind lm-evaluation-harness's `steered` model: {module name: what to do to its output}."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.formats.containers import save_torch
from steeraudit.vectors.formats.contents import Contents, Export, Format, Source, Writer
from steeraudit.vectors.formats.values import as_floats, by_layer, is_array, quoted

BLOCK = re.compile(r"(?:(?:model|decoder|language_model|text_model)\.)*(?:layers?|h|blocks)\.([0-9]{1,4})")
INSTEAD = "Audit it from Python, as one of `interventions=`."


def _recognises(source: Source) -> bool:
    hooks = source.value
    return isinstance(hooks, Mapping) and any(map(_is_hook, hooks.values()))


def _is_hook(hook: Any) -> bool:
    return isinstance(hook, Mapping) and "steering_vector" in hook


def _read(source: Source) -> Contents:
    if not _recognises(source) or not all(map(_is_hook, source.value.values())):
        raise InputError("Not every entry has a steering_vector. Give {'layers.N': {'steering_vector': ...}}.")
    vectors, doses = {}, {}
    for module, hook in source.value.items():
        match = BLOCK.fullmatch(module) if isinstance(module, str) else None
        if match is None or int(match[1]) in vectors:
            raise InputError(f"It hooks {quoted(module)}, which is not a decoder layer of its own. {INSTEAD}")
        action = hook.get("action", "add")
        if not isinstance(action, str) or action != "add":
            raise InputError(f"Its action is {quoted(action)}, which does not add a fixed vector. {INSTEAD}")
        if hook.get("head_index") is not None or hook.get("bias") is not None:
            raise InputError(f"It sets head_index or bias for {quoted(module)}. {INSTEAD}")
        vectors[int(match[1])] = hook["steering_vector"]
        doses[int(match[1])] = _coefficient(hook.get("steering_coefficient", 1.0))
    layers = by_layer(vectors)
    if len(set(doses.values())) == 1:
        return Contents(layers, at="all", alpha=doses.popitem()[1], is_whole=True)
    with np.errstate(over="ignore", invalid="ignore"):  # by_layer refuses what overflowed.
        layers = by_layer({layer: doses[layer] * vector for layer, vector in layers.items()})
    note = "Its layers have different coefficients, so each vector is multiplied by its own and the dose is 1."
    return Contents(layers, at="all", alpha=1.0, is_whole=True, notes=(note,))


def _coefficient(value: Any) -> float:
    if is_array(value) and all(length == 1 for length in value.shape):
        value = as_floats(value.reshape(1)).item()
    if not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
        raise InputError(f"A steering_coefficient is {quoted(value)}. Give a finite number.")
    return float(value)


def _write(path: Path, export: Export) -> list[str]:
    import torch

    steer, blocks = export.steer, _name_of_blocks(export)
    hooks = {
        f"{blocks or 'layers'}.{layer}": {
            "steering_vector": torch.tensor(vector),
            "steering_coefficient": steer.alpha,
            "action": "add",
        }
        for layer, vector in steer.vectors.items()
    }
    save_torch(hooks, path, export.record)
    return [] if blocks else ["Its layers are named as Llama's, layers.k. If lm-eval cannot find them, give --model."]


def _name_of_blocks(export: Export) -> str | None:
    """The name of the list of layers within the base model, by which lm-eval finds them. None for an unknown model."""
    family = export.steer.provenance.model_type
    if export.config is None and family is None:
        return None
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    try:
        config = export.config or AutoConfig.for_model(str(family))
        with torch.device("meta"):  # the modules' names, and no weights
            hf = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        n_blocks = config.get_text_config().num_hidden_layers
        lists = (module for module in hf.get_decoder().modules() if isinstance(module, torch.nn.ModuleList))
        blocks = next(module for module in lists if len(module) == n_blocks)
        return next(name for name, module in hf.base_model.named_modules() if module is blocks)
    except Exception:  # A family that transformers lacks, or cannot build with its defaults, fails in many ways.
        return None


FORMAT = Format("lm-eval", (".pt", ""), _recognises, _read, Writer((".pt",), _write, keeps=("dose",), at="all"))
