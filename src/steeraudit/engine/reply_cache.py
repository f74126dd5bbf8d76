"""Keys and values that grow in place as a reply is written, and attention to them from one token.

On a processor, rows with the same prompt read one copy of its keys and values.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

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


class Groups(NamedTuple):
    """A batch's rows, in groups that have one prompt."""

    leaders: list[int]  # each group's first row
    size: int
    group: Tensor  # of each row
    slot: Tensor  # each row's place in its group

    @classmethod
    def of(cls, prompts: Sequence[Any]) -> "Groups":
        rows = defaultdict(list)
        for row, prompt in enumerate(prompts):
            rows[prompt].append(row)
        # Every group is padded to one size, so a prompt with far more rows than the others gets several groups.
        size = min(max(map(len, rows.values())), 2 * ceil(len(prompts) / len(rows)))
        groups = [each[start : start + size] for each in rows.values() for start in range(0, len(each), size)]
        places = sorted((row, group, slot) for group, each in enumerate(groups) for slot, row in enumerate(each))
        return cls([each[0] for each in groups], size, *torch.tensor(places).T[1:])

    def product(self, by_row: Tensor, by_group: Tensor) -> Tensor:
        """[row, head, a, b] times its group's [group, head, b, c]."""
        grouped = by_row.new_zeros((*by_group.shape[:2], self.size, *by_row.shape[2:]))
        grouped[self.group, :, self.slot] = by_row
        return (grouped.flatten(2, 3) @ by_group).unflatten(2, (self.size, -1))[self.group, :, self.slot]


class GroupedLayer(GrowingLayer):
    """Each group's prompt is held once. Its own keys and values are the replies', so only `attend` can read it."""

    def __init__(self, layer: DynamicLayer, groups: Groups, keys: Tensor, values: Tensor) -> None:
        super().__init__(layer)
        self.lazy_initialization(keys, values)
        self.groups, self.prompt_keys, self.prompt_values = groups, keys.mT.contiguous(), values.contiguous()
        self.keys, self.values = (part[groups.group, :, :0] for part in (keys, values))

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        keys, values = super().update(key_states, value_states)
        vars(keys)["prompts"] = self.groups, self.prompt_keys, self.prompt_values
        return keys, values

    def get_seq_length(self) -> int:
        return self.prompt_values.shape[-2] + self.keys.shape[-2]

    def reorder_cache(self, beam_idx: Any) -> None:
        super().reorder_cache(beam_idx)
        self.groups = self.groups._replace(group=self.groups.group[beam_idx], slot=self.groups.slot[beam_idx])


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
    groups, prompt_keys, prompt_values = vars(key).get("prompts", (None, None, None))
    scaling, queries = options.get("scaling") or size**-0.5, query.reshape(rows, heads, -1, size)
    # The spare room is multiplied too, since a product first copies any tensor that has gaps.
    scores = (queries @ _room(key).mT)[..., :length]
    if groups:
        scores = torch.cat([groups.product(queries, prompt_keys), scores], -1)
    scores = scores.float() * scaling
    if attention_mask is not None:
        scores = scores.where(attention_mask, torch.finfo(scores.dtype).min)
    weights = scores.softmax(-1).to(value.dtype)
    output = nn.functional.pad(weights[..., -length:], (0, _room(value).shape[2] - length)) @ _room(value)
    if groups:
        output += groups.product(weights[..., :-length], prompt_values)
    return output.view(rows, 1, query.shape[1], -1), None


AttentionInterface.register(ONE_TOKEN, attend)
AttentionMaskInterface.register(ONE_TOKEN, sdpa_mask)
