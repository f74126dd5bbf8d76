"""Keys and values that grow in place as a reply is written, and attention to them from one token."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

ONE_TOKEN = "steeraudit-reply"  # the name of `attend` among transformers' attention implementations
GROWTH = 16  # tokens


class GrowingLayer(DynamicLayer):
    """Its keys and values are views of tensors with room to spare. transformers copies a whole cache for each token."""

    keys: Tensor
    values: Tensor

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
