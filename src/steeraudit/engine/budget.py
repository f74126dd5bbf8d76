"""How much work goes to the device at once, and how its memory is used again."""

import ctypes
import platform
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import torch

from steeraudit.engine.shape import Shape, commonest, layer_configs

MIB = 2**20
REPLY_SHARE = 3  # the cache of a batch of replies may take one part in so many of the free memory
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# As torch's allocators, CUDA's and ROCm's libraries, C++, Apple's GPUs and Intel's word it.
OUT_OF_MEMORY = re.compile(
    r"out.?of.?(device.|host.)?memory|(can't|cannot|could not) allocate memory|not enough memory"
    r"|alloc(ation)?_failed|bad.alloc|invalid buffer size",
    re.IGNORECASE,
)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as glibc's mallopt numbers them
LESS_MEMORY = "Use --dtype bfloat16, 8bit or 4bit, or more GPUs with --device auto"


@dataclass(frozen=True)
class Budget:
    pass_rows: int  # tokens in one forward pass
    logit_rows: int  # tokens whose logits are held at once
    pack_rows: int  # prompt tokens whose keys and values are held at once
    reply_rows: int  # tokens in the cache of one batch of replies, at most
    kept_bytes: int  # for prompts that will be asked for again
    copied_bytes: int  # for copies of a model's own cache
    token_bytes: int  # of one token's keys and values
    tile_rows: int = 64  # the fewest rows that attend together

    def reply_rows_now(self, device: torch.device) -> int:
        """A judge or a reader may have been loaded since, and a cache is copied when rows are dropped from it."""
        return min(self.reply_rows, free_bytes(device) // REPLY_SHARE // self.token_bytes)

    def halved(self) -> "Budget | None":
        """A smaller budget for a device that ran out of memory, or None if there is none."""
        if self.pass_rows == self.pack_rows == self.reply_rows == 1:
            return None
        names = ("pass_rows", "logit_rows", "pack_rows", "reply_rows", "copied_bytes")
        sizes: dict[str, Any] = {name: max(1, getattr(self, name) // 2) for name in names}
        return replace(self, **sizes, kept_bytes=0)


def default_budget(hf: Any, shape: Shape, vocabulary_size: int, device: torch.device) -> Budget:
    kv_heads = commonest(getattr(layer, "num_key_value_heads", None) for layer in layer_configs(hf.config))
    kv_width = kv_heads * shape.head_size if isinstance(kv_heads, int) else 0
    token_bytes = 2 * shape.n_blocks * (kv_width or shape.hidden_size) * hf.dtype.itemsize
    logit_bytes, free = 4 * vocabulary_size, free_bytes(device)
    if device.type == "cpu":
        # Passes stay small enough for the processor's cache, and packs end every few seconds.
        pack_rows = min(4096, max(512, 512 * MIB // token_bytes))
        logit_rows = min(512, max(64, 128 * MIB // logit_bytes))
        reply_rows, kept_bytes = max(2048, 4096 * MIB // token_bytes), min(4096 * MIB, free // 4)
        return Budget(512, logit_rows, pack_rows, reply_rows, kept_bytes, 256 * MIB, token_bytes, tile_rows=16)
    logit_rows = min(4096, max(64, free // 16 // logit_bytes))
    pack_rows = min(32768, max(512, free // 4 // token_bytes))
    return Budget(4096, logit_rows, pack_rows, 4 * pack_rows, free // 4, free // 4, token_bytes)


def host_bytes() -> int:
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else sys.maxsize)


def free_bytes(device: torch.device) -> int:
    """On the host, all that this process does not hold: the system calls mapped weights available too."""
    if device.type == "cpu":
        return max(0, host_bytes() - psutil.Process().memory_info().rss)
    if device.type == "mps":
        return max(0, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    gpus = torch.get_device_module(device)
    return gpus.mem_get_info(device)[0] + gpus.memory_reserved(device) - gpus.memory_allocated(device)


def reuse_freed_memory() -> None:
    """Have glibc keep blocks as large as a pass's logits. It would ask the system for new pages in every pass."""
    if platform.libc_ver()[0] == "glibc" and (libc := ctypes.CDLL(None)).mallopt(M_MMAP_THRESHOLD, 160 * MIB):
        libc.mallopt(M_TRIM_THRESHOLD, 512 * MIB)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(OUT_OF_MEMORY.search(str(error)))
