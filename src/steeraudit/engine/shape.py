"""A model's sizes, and whether a steer fits them."""

import math
from typing import Any, NamedTuple

from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.vectors.steer import Steer


class Shape(NamedTuple):
    n_blocks: int
    hidden_size: int
    n_heads: int
    head_size: int
    attending: tuple[int, ...]  # the blocks that have attention heads
    low_precision: bool = False  # it computes in 16 bits, so how prompts are batched moves their scores

    @classmethod
    def from_config(cls, config: Any) -> "Shape":
        """What the configuration promises, so that bad input is caught before the weights load."""
        text = config.get_text_config()
        blocks, hidden = text.num_hidden_layers, text.hidden_size
        heads = getattr(text, "num_attention_heads", 0)
        head_size = getattr(text, "head_dim", None) or (hidden // heads if heads else 0)
        return cls(blocks, hidden, heads, head_size, tuple(range(blocks)) if heads else ())

    def layer_at(self, depth: float) -> int:
        return max(0, math.floor(depth * self.n_blocks + 0.5) - 1)

    def check_tap(self, tap: Tap) -> None:
        if not 0 <= tap.layer < self.n_blocks:
            raise InputError(
                f"Layer {tap.layer} is out of range: the model has {self.n_blocks} blocks. "
                f"Choose a layer from 0 to {self.n_blocks - 1}."
            )
        if tap.site == "heads" and tap.layer not in self.attending:
            raise InputError(f"Block {tap.layer} has no attention heads. These do: {list(self.attending)}.")

    def check_steer(self, steer: Steer) -> None:
        for layer, vector in steer.vectors.items():
            self.check_tap(Tap(layer, steer.site))
            wanted = (self.hidden_size,) if steer.site == "block" else (self.n_heads, self.head_size)
            if vector.shape != wanted:
                raise InputError(
                    f"The vector's size is {' × '.join(map(str, vector.shape))}, but this model needs "
                    f"{' × '.join(map(str, wanted))}. Use the model that the vector was built for."
                )
