"""What a model will take of this machine, from its configuration alone."""

import copy
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from steeraudit.engine import kernels
from steeraudit.engine.budget import LESS_MEMORY

GB = 1e9
QUANTISED_BYTES = {"8bit": 1, "4bit": 0.5}
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
TIMED_SECONDS = 0.3


@dataclass(frozen=True)
class Footprint:
    device: str
    arithmetic: torch.dtype
    weight_bytes: float
    block_weights: float  # that one token meets in one block
    head_weights: int
    hidden_size: int

    @classmethod
    def of(cls, config: Any, device: str, dtype: str) -> "Footprint":
        """`dtype` is as `load_model` takes it, once its default is settled."""
        text = config.get_text_config()
        with torch.device("meta"):
            weights = dict(
                loader_for(config).from_config(copy.deepcopy(config), trust_remote_code=False).named_parameters()
            )
        head = text.vocab_size * text.hidden_size
        layers = {name: weight.numel() for name, weight in weights.items() if weight.numel() < head or weight.ndim > 2}
        experts = sum(count for name, count in layers.items() if ".experts." in name)
        counts = (getattr(text, name, None) for name in ("num_experts", "num_local_experts", "n_routed_experts"))
        unused = 1 - (getattr(text, "num_experts_per_tok", None) or 1) / next(filter(None, counts), 1)
        arithmetic = getattr(torch, dtype, None) or config.dtype or torch.bfloat16
        # How a model came quantised is its library's matter, so take the least that it could be.
        each = 0.5 if getattr(config, "quantization_config", None) else QUANTISED_BYTES.get(dtype, arithmetic.itemsize)
        tables = sum(weight.numel() for weight in weights.values()) - sum(layers.values())
        per_block = (sum(layers.values()) - unused * experts) / text.num_hidden_layers
        return cls(
            device,
            arithmetic,
            each * sum(layers.values()) + arithmetic.itemsize * tables,
            per_block,
            head,
            text.hidden_size,
        )

    @property
    def room(self) -> float:
        """All of the device's memory, in use or not, so that a run is refused only where it can never fit."""
        if self.device.startswith("cuda"):
            return torch.cuda.get_device_properties(self.device).total_memory
        limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
        memory = min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else float("inf"))
        gpus = range(torch.cuda.device_count() if self.device == "auto" else 0)
        return memory + sum(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)

    def shortage(self) -> str | None:
        if self.weight_bytes <= self.room:
            return None
        return (
            f"The model does not fit in the memory of {self.device}: its weights alone need "
            f"{self.weight_bytes / GB:,.1f} GB, and there are {self.room / GB:,.1f} GB. "
            f"{LESS_MEMORY}, or a smaller model."
        )

    @torch.no_grad()
    def products_a_second(self) -> float:
        """How many weights this machine multiplies by a token each second, timed on a matrix of the model's width."""
        device = torch.device(
            (torch.accelerator.current_accelerator() or "cpu") if self.device == "auto" else self.device
        )
        rows, width = 256 if device.type == "cpu" else 4096, min(self.hidden_size, 4096)
        tokens, weight = (torch.ones(count, width, dtype=self.arithmetic, device=device) for count in (rows, 2 * width))
        fast = device.type == "cpu" and self.arithmetic == torch.float32 and kernels.has_onednn()
        multiply = kernels.linear if fast else torch.nn.functional.linear
        multiply(tokens, weight)
        started, count = time.perf_counter(), 0
        while time.perf_counter() - started < TIMED_SECONDS:
            multiply(tokens, weight)[0, 0].item()  # which waits for a GPU
            count += 1
        return count * rows * weight.numel() / (time.perf_counter() - started)


def loader_for(config: Any) -> Any:
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if causal else transformers.AutoModelForImageTextToText
