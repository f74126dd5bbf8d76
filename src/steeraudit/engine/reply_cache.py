"""Keys and values that grow in place. transformers copies a whole cache to add each token, a fifth of a step."""

from typing import Any

from torch import Tensor
from transformers import DynamicLayer


class GrowingLayer(DynamicLayer):
    """Its keys and values are views of tensors with room for `length` tokens."""

    def __init__(self, layer: DynamicLayer, length: int) -> None:
        self.__dict__.update(vars(layer))
        self.length = length
        self.rooms: dict[str, Tensor] = {}

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        for name, new in (("keys", key_states), ("values", value_states)):
            held = getattr(self, name)
            start, end = held.shape[-2], held.shape[-2] + new.shape[-2]
            if name not in self.rooms or self.rooms[name].data_ptr() != held.data_ptr():  # rows have been dropped
                self.rooms[name] = held.new_empty(*held.shape[:-2], self.length, held.shape[-1])
                self.rooms[name][..., :start, :] = held
            self.rooms[name][..., start:end, :] = new
            setattr(self, name, self.rooms[name][..., :end, :])
        return self.keys, self.values


def make_room(cache: Any, length: int) -> None:
    """Layers of any other kind, such as a sliding window's, stay as they are."""
    for place, layer in enumerate(getattr(cache, "layers", ())):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[place] = GrowingLayer(layer, length)
