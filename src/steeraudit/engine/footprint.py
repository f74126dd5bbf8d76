"""What a model will take of this machine, from its configuration alone."""

import copy
import time
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D

from steeraudit.engine import kernels
from steeraudit.engine.budget import LESS_MEMORY, host_bytes
from steeraudit.engine.shape import Shape, is_for_text, layer_configs
from steeraudit.engine.widening import NARROW

GB = 1e9
QUANTISED_BYTES = {"8bit": 1, "4bit": 0.5}
TIMED_SECONDS, FEWEST_TIMINGS = 0.3, 4
PLENTIFUL = 0.2  # the share of the memory that a model may take in float32, where half of that would do


@dataclass(frozen=True)
class Footprint:
    device: str
    arithmetic: torch.dtype
    whole_bytes: float
    spared_bytes: float  # of those, by leaving a checkpoint's 16-bit matrices so
    fused_bytes: float  # of the experts that 8bit and 4bit leave as they are
    block_weights: float  # that one token meets in one block
    head_weights: int
    hidden_size: int

    @classmethod
    def of(cls, config: Any, device: str, dtype: str) -> "Footprint":
        """`dtype` is as `load_model` takes it, once its default is settled."""
        shape = Shape.from_config(config)
        with torch.device("meta"):
            hf = loader_for(config).from_config(copy.deepcopy(config), trust_remote_code=False)
        weights = {name: weight.numel() for name, weight in hf.named_parameters()}
        head = hf.get_output_embeddings()

        def weights_of(kinds: Any) -> set[str]:
            return {f"{name}.weight" for name, module in hf.named_modules() if isinstance(module, kinds)} & set(weights)

        tables = weights_of(nn.Embedding) | {f"{name}.weight" for name, each in hf.named_modules() if each is head}
        layers = {name: count for name, count in weights.items() if name not in tables}
        own = str(config.dtype or "bfloat16").removeprefix("torch.")
        arithmetic = getattr(torch, dtype, None) or getattr(torch, own)
        stored = config.to_dict().get("quantization_config") or {}
        dtype = next((bits for bits in QUANTISED_BYTES if stored.get(f"load_in_{bits}")), dtype)
        if stored and dtype not in QUANTISED_BYTES:  # another library decides the size, so take the least
            quantised, each = set(layers), QUANTISED_BYTES["4bit"]
        else:  # bitsandbytes takes only linear layers, which fused experts are not
            quantised, each = weights_of((nn.Linear, Conv1D)) - tables, QUANTISED_BYTES.get(dtype, arithmetic.itemsize)
        sizes = {name: count * (each if name in quantised else arithmetic.itemsize) for name, count in weights.items()}
        experts = [name for name in layers if ".experts." in name]
        idle = _idle_share(layer_configs(config)[-1]) * sum(layers[name] for name in experts)
        widens = device == "cpu" and dtype == "float32" and not stored and getattr(torch, own) in NARROW
        return cls(
            device,
            arithmetic,
            sum(sizes.values()),
            sum(sizes[name] for name in weights_of((nn.Linear, nn.Embedding))) / 2 if widens else 0,
            sum(sizes[name] for name in experts if name not in quantised),
            (sum(count for name, count in layers.items() if is_for_text(name)) - idle) / shape.n_blocks,
            head.weight.numel() if hasattr(head, "weight") else 0,
            shape.hidden_size,
        )

    @property
    def stays_narrow(self) -> bool:
        """Widening each matrix as it is used costs about a tenth of the speed, which plentiful memory need not pay."""
        return bool(self.spared_bytes) and self.whole_bytes > PLENTIFUL * self.room

    @property
    def weight_bytes(self) -> float:
        return self.whole_bytes - self.spared_bytes * self.stays_narrow

    @property
    def room(self) -> float:
        """All of the device's memory, in use or not, so that a run is refused only where it can never fit."""
        if self.device.startswith("cuda"):
            return torch.cuda.get_device_properties(self.device).total_memory
        gpus = range(torch.cuda.device_count() if self.device == "auto" else 0)
        return host_bytes() + sum(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)

    def shortage(self) -> str | None:
        if self.weight_bytes <= self.room:
            return None
        fix = f"{LESS_MEMORY}, or a smaller model."
        if self.fused_bytes:
            fix += f" 8bit and 4bit do not quantise its experts, which take {self.fused_bytes / GB:,.1f} GB of that."
        return (
            f"The model does not fit in the memory of {self.device}: its weights alone need "
            f"{self.weight_bytes / GB:,.1f} GB, and there are {self.room / GB:,.1f} GB. {fix}"
        )

    @torch.no_grad()
    def products_a_second(self) -> float:
        """The most weights that this machine multiplies by a token each second, in a matrix of the model's width."""
        device = torch.device(
            (torch.accelerator.current_accelerator() or "cpu") if self.device == "auto" else self.device
        )
        rows, width = 512 if device.type == "cpu" else 4096, min(self.hidden_size, 4096)
        tokens, weight = (torch.ones(count, width, dtype=self.arithmetic, device=device) for count in (rows, 2 * width))
        fast = device.type == "cpu" and self.arithmetic == torch.float32
        multiply = kernels.linear if fast else torch.nn.functional.linear
        ends = [time.perf_counter()]
        while len(ends) < FEWEST_TIMINGS or ends[-1] - ends[0] < TIMED_SECONDS:
            multiply(tokens, weight)[0, 0].item()  # which waits for a GPU
            ends.append(time.perf_counter())
        return rows * weight.numel() / min(end - start for start, end in pairwise(ends))


def _idle_share(layer: Any) -> float:
    """The share of a block's experts that a token is not sent to."""

    def setting(*names: str) -> int:
        return next((value for name in names if type(value := getattr(layer, name, None)) is int and value), 1)

    count = setting("num_experts", "num_local_experts", "n_routed_experts")
    return max(0, 1 - setting("num_experts_per_tok", "top_k_experts") / count)


def loader_for(config: Any) -> Any:
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if causal else transformers.AutoModelForImageTextToText
