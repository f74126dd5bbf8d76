"""Attention over a trie, registered with transformers as one more attention implementation.

The model still makes its queries, keys and values, and still says how far each layer may look (its mask
function, which we apply to positions), so windows and chunks hold in families that we have never seen.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from steeraudit.engine.trie import Tiles

NAME = "steeraudit"


@dataclass(frozen=True, eq=False)
class Reach:
    """What the model receives in place of a mask: its own rule for which position sees which."""

    allows: Callable[..., Tensor]
    made_on: torch.device

    def __getitem__(self, index: tuple[Any, ...]) -> "Reach":
        """Gemma 4 slices its masks, to the whole of them unless it is generating."""
        if any(part not in (slice(None), slice(0, None)) for part in index):
            raise NotImplementedError("it cuts its attention mask")
        return self


class TrieAttention:
    """Attention for one pass. `remember(keys, values)` returns those of every row that the pass can see."""

    def __init__(
        self,
        tiles: Tiles,
        positions: np.ndarray,
        remember: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
        eager: bool,
    ) -> None:
        self.tiles = tiles
        self.positions = positions
        self.remember = remember
        self.eager = eager
        self._layouts: dict[tuple[Reach, torch.device], tuple[Tensor, Tensor]] = {}
        self._buffers: dict[tuple[object, ...], Tensor] = {}

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
    ) -> tuple[Tensor, None]:
        if not isinstance(attention_mask, Reach):
            raise NotImplementedError("it builds its own attention mask")
        query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))  # [row, head, size]
        key, value = self.remember(key, value)
        index, mask = self._layout(attention_mask, query)
        rows = len(query)
        if padding := self.tiles.queries.size - rows:
            query = torch.cat([query, query[-1:].expand(padding, -1, -1)])
        query, key, value = (
            part.unflatten(0, (len(mask), -1)).transpose(1, 2)
            for part in (query, self._gathered("keys", key, index), self._gathered("values", value, index))
        )
        if self.eager or options.get("softcap") is not None or options.get("s_aux") is not None:
            eager_forward = sys.modules[type(module).__module__].eager_attention_forward
            output, _ = eager_forward(module, query, key, value, mask, **options)
        elif query.is_cpu:  # here grouped heads need no copies of their keys
            output = nn.functional.scaled_dot_product_attention(
                query, key, value, mask, scale=options.get("scaling"), enable_gqa=True
            ).transpose(1, 2)
        else:
            output, _ = sdpa_attention_forward(module, query, key, value, mask, **options)
        return output.flatten(0, 1)[None, :rows], None

    def _gathered(self, role: str, source: Tensor, index: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not source.is_cpu:
            return source.index_select(0, index)
        # Blocks share one buffer: fresh memory of this size costs more in page faults than the attention itself.
        kind = (role, source.shape[1:], source.dtype)
        self._buffers[kind] = torch.index_select(source, 0, index, out=self._buffers.get(kind))
        return self._buffers[kind]

    def _layout(self, reach: Reach, like: Tensor) -> tuple[Tensor, Tensor]:
        if (reach, like.device) not in self._layouts:
            # The rule may hold tensors of its own, which lie where the model made it.
            queries, keys = (
                torch.as_tensor(self.positions[rows], device=reach.made_on)
                for rows in (self.tiles.queries, self.tiles.keys)
            )
            zero = torch.zeros((), dtype=torch.long, device=queries.device)
            visible = reach.allows(zero, zero, queries[:, :, None], keys[:, None, :]).to(like.device)
            visible = visible & torch.as_tensor(self.tiles.visible, device=like.device)
            # Additive, never boolean: eager attention would add True and False to its scores.
            mask = like.new_zeros(visible.shape).masked_fill_(~visible, torch.finfo(like.dtype).min)
            index = torch.as_tensor(self.tiles.keys.ravel(), device=like.device)
            self._layouts[reach, like.device] = index, mask[:, None]
        return self._layouts[reach, like.device]


running: ContextVar[TrieAttention] = ContextVar("running")

AttentionInterface.register(NAME, lambda *args, **options: running.get()(*args, **options))
AttentionMaskInterface.register(NAME, lambda *, mask_function, device, **_: Reach(mask_function, device))
