"""Keys and values for replies: growing in place, attended to a token at a time, and kept from turn to turn."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache, DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from steeraudit.engine.trie import shared_length

ONE_TOKEN = "steeraudit-reply"  # the name of `attend` among transformers' attention implementations
GROWTH = 16  # tokens

Marked = tuple[tuple[int, str], ...]  # tokens, each with the digest of any steer that changes it
Held = list[tuple[Tensor, Tensor]]  # one row's keys and values for each layer, [head, token, size]


class GrowingLayer(DynamicLayer):
    """Its keys and values are views of tensors with room to spare. transformers copies a whole cache for each token."""

    def __init__(self, layer: DynamicLayer) -> None:
        self.__dict__.update(vars(layer))

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        self.keys, self.values = _grown(self.keys, key_states), _grown(self.values, value_states)
        return self.keys, self.values


def _grown(held: Any, new: Tensor) -> Any:
    start, end, room = held.shape[-2], held.shape[-2] + new.shape[-2], _room(held)
    if room.shape[-2] < end:
        room = nn.functional.pad(held, (0, 0, 0, end - start + -end % GROWTH))
    room[..., start:end, :] = new
    view = room[..., :end, :]
    vars(view)["room"] = room
    return view


def _room(held: Tensor) -> Tensor:
    return vars(held).get("room", held)


def make_room(cache: Any) -> None:
    """Layers of any other kind, such as a sliding window's, stay as they are."""
    for place, layer in enumerate(getattr(cache, "layers", ())):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[place] = GrowingLayer(layer)


def attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """For one new token a row, two plain products take a processor half the time of torch's attention, or less."""
    if query.shape[2] > 1 or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    rows, heads, length, size = key.shape
    # The spare room is multiplied too, since a product first copies any tensor that has gaps.
    scores = (query.reshape(rows, heads, -1, size) @ _room(key).mT)[..., :length].float()
    scores = scores * (options.get("scaling") or size**-0.5)
    if attention_mask is not None:
        scores = scores.where(attention_mask, torch.finfo(scores.dtype).min)
    weights = nn.functional.pad(scores.softmax(-1).to(value.dtype), (0, _room(value).shape[2] - length))
    return (weights @ _room(value)).view(rows, 1, query.shape[1], -1), None


AttentionInterface.register(ONE_TOKEN, attend)
AttentionMaskInterface.register(ONE_TOKEN, sdpa_mask)


class Recalled(NamedTuple):
    lengths: list[int]  # of each prompt's start that is known
    held: list[Held]

    def cache(self, config: Any) -> DynamicCache:
        """Each row's keys and values, then padding."""

        def padded(parts: Sequence[Tensor]) -> Tensor:
            whole = parts[0].new_zeros(len(parts), len(parts[0]), max(self.lengths), parts[0].shape[-1])
            for row, part, length in zip(whole, parts, self.lengths, strict=True):
                row[:, :length] = part[:, :length]
            return whole

        layers = zip(*self.held, strict=True)
        return DynamicCache((tuple(map(padded, zip(*layer, strict=True))) for layer in layers), config)


class KeptPrompts:
    """The prompts of one turn of some conversations, so that the next turn's are computed only from where they differ.

    A reply is read again as part of the next prompt, where a steer that starts at the reply no longer changes it.
    """

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes  # for this turn and the one before, together
        self.keyword = ""  # that passes a cache to the model
        self._latest: dict[Marked, Held] = {}
        self.next_turn()

    def next_turn(self) -> None:
        self._earlier, self._latest, self._bytes = self._latest, {}, 0
        self._order = sorted(self._earlier)

    def recall(self, prompts: Sequence[Marked]) -> Recalled | None:
        if not self._order:
            return None
        lengths, nearest = zip(*map(self._nearest, prompts), strict=True)
        return Recalled(list(lengths), [self._earlier[each] for each in nearest]) if any(lengths) else None

    def _nearest(self, prompt: Marked) -> tuple[int, Marked]:
        place = bisect(self._order, prompt)
        return max((shared_length(prompt, each), each) for each in self._order[max(0, place - 1) : place + 1])

    def keep(self, prompts: Sequence[Marked], cache: Any, keyword: str, mask: Tensor) -> None:
        """`mask` tells each row's tokens from its padding."""
        self.keyword = keyword
        for row, prompt in enumerate(prompts):
            if prompt not in self._latest and self._bytes < self.most_bytes / 2:
                columns = mask[row].nonzero().flatten()
                held = [(layer.keys[row][:, columns], layer.values[row][:, columns]) for layer in cache.layers]
                self._latest[prompt] = held
                self._bytes += sum(part.nbytes for layer in held for part in layer)
