"""Attention over a trie, registered with transformers as one more attention implementation.

The model still makes its queries, keys and values, and still says how far each layer may look (its mask
function, which we apply to positions), so windows and chunks hold in families that we have never seen.
"""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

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


class Layout(NamedTuple):
    """A group of tiles, on a device."""

    queries: Tensor  # [tile, query], counted from the pass's first row
    keys: Tensor  # [tile, key]
    mask: Tensor  # [tile, 1, query, key]


class TrieAttention:
    """Attention for one pass. `remember(keys, values)` returns those of every row that the pass can see."""

    def __init__(
        self,
        tiles: Sequence[Tiles],
        positions: np.ndarray,
        remember: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
        eager: bool,
    ) -> None:
        self.tiles = tiles
        self.positions = positions
        self.remember = remember
        self.eager = eager
        rows, self._places = np.unique(np.concatenate([each.queries.ravel() for each in tiles]), return_index=True)
        self._first_row = int(rows[0])
        self._layouts: dict[tuple[Reach, torch.device, int], tuple[list[Layout], Tensor]] = {}
        self._buffers: dict[tuple[object, ...], Tensor] = {}

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
    ) -> tuple[Tensor, None]:
        if not isinstance(attention_mask, Reach):
            raise NotImplementedError("it builds its own attention mask")
        query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))  # [row, head, size]
        key, value = self.remember(key, value)
        is_eager = self.eager or options.get("softcap") is not None or options.get("s_aux") is not None
        # Heads that share keys attend as more queries of one head, since a GPU would copy the keys for each.
        sharing = 1 if is_eager else query.shape[1] // key.shape[1]
        if (kind := (attention_mask, query.device, sharing)) not in self._layouts:
            layouts = [self._layout(each, attention_mask, query, sharing) for each in self.tiles]
            self._layouts[kind] = layouts, torch.as_tensor(self._places, device=query.device)
        (layouts, places), outputs = self._layouts[kind], []
        for rows, seen, mask in layouts:
            queries = query.index_select(0, rows.flatten()).unflatten(0, rows.shape).transpose(1, 2)
            keys, values = self._gathered("keys", key, seen), self._gathered("values", value, seen)
            if is_eager:
                eager_forward = sys.modules[type(module).__module__].eager_attention_forward
                output, _ = eager_forward(module, queries, keys, values, mask, **options)
            else:
                folded = queries.reshape(*keys.shape[:2], -1, queries.shape[-1])
                output = nn.functional.scaled_dot_product_attention(
                    folded, keys, values, mask, scale=options.get("scaling")
                )
                output = output.reshape(*queries.shape[:3], -1).transpose(1, 2)
            outputs.append(output.flatten(0, 1))
        return torch.cat(outputs).index_select(0, places)[None], None

    def _gathered(self, role: str, source: Tensor, index: Tensor) -> Tensor:
        """[tile, head, key, size]"""
        room = None
        if source.is_cpu and not torch.is_grad_enabled():
            # Blocks share one buffer: fresh memory of this size costs more in page faults than the attention itself.
            if (kind := (role, source.shape[1:], source.dtype)) not in self._buffers:
                self._buffers[kind] = source.new_empty(max(each.keys.size for each in self.tiles), *source.shape[1:])
            room = self._buffers[kind][: index.numel()]
        return torch.index_select(source, 0, index.flatten(), out=room).unflatten(0, index.shape).transpose(1, 2)

    def _layout(self, tiles: Tiles, reach: Reach, like: Tensor, sharing: int) -> Layout:
        # The rule may hold tensors of its own, which lie where the model made it.
        queries, keys = (
            torch.as_tensor(self.positions[rows], device=reach.made_on) for rows in (tiles.queries, tiles.keys)
        )
        zero = torch.zeros((), dtype=torch.long, device=queries.device)
        visible = reach.allows(zero, zero, queries[:, :, None], keys[:, None, :]).to(like.device)
        visible = visible & torch.as_tensor(tiles.visible, device=like.device)
        # Additive, never boolean: eager attention would add True and False to its scores.
        mask = like.new_zeros(visible.shape).masked_fill_(~visible, torch.finfo(like.dtype).min)
        rows, seen = (torch.as_tensor(each, device=like.device) for each in (tiles.queries, tiles.keys))
        return Layout(rows - self._first_row, seen, mask.repeat(1, sharing, 1)[:, None])


running: ContextVar[TrieAttention] = ContextVar("running")

AttentionInterface.register(NAME, lambda *args, **options: running.get()(*args, **options))
AttentionMaskInterface.register(NAME, lambda *, mask_function, device, **_: Reach(mask_function, device))
