"""A model's sizes and windows, and whether a steer fits them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.vectors.steer import EVERYWHERE, Steer

T = TypeVar("T")
OTHER_SENSES = ("vision", "visual", "audio", "multi_modal", "projector", "connector")
# Where a model has one of the first two, the last counts attention layers or loops instead of blocks.
BLOCK_COUNTS = ("num_layers_per_stack", "num_layers", "num_hidden_layers")
LENGTH_SETTING = re.compile(r"window(_size)?$|chunk_size$|floor_scale|original_max_position|index_topk|indexer_budget")


class Shape(NamedTuple):
    n_blocks: int
    hidden_size: int
    n_heads: int
    head_size: int
    attending: tuple[int, ...]  # the blocks that have attention heads of that number and size
    low_precision: bool = False  # it computes in 16 bits, so how prompts are batched moves their scores
    has_streams: bool = False  # it keeps several residual states for each token

    @classmethod
    def of(cls, hidden_size: int, heads: Sequence[tuple[int, int] | None]) -> "Shape":
        """From each block's number and size of heads. A steer on heads has one shape, so the commonest counts."""
        usual = commonest(heads) or (0, 0)
        return cls(len(heads), hidden_size, *usual, tuple(i for i, each in enumerate(heads) if each == usual))

    @classmethod
    def from_config(cls, config: Any) -> "Shape":
        """What the configuration promises, so that bad input is caught before the weights load."""
        layers = layer_configs(config)
        hidden = getattr(layers[0], "hidden_size", None) if layers else None
        if not hidden:
            raise InputError(f"A {config.model_type} model has no single stack of layers. Use a decoder-only model.")

        def heads(layer: Any) -> tuple[int, int] | None:
            count = getattr(layer, "num_attention_heads", None)
            return (count, getattr(layer, "head_dim", None) or hidden // count) if count else None

        return cls.of(hidden, list(map(heads, layers)))

    def layer_at(self, depth: float) -> int:
        return max(0, math.floor(depth * self.n_blocks + 0.5) - 1)

    def check_tap(self, tap: Tap) -> None:
        if not 0 <= tap.layer < self.n_blocks:
            raise InputError(
                f"Layer {tap.layer} is out of range: the model has {self.n_blocks} layers. "
                f"Choose a layer from 0 to {self.n_blocks - 1}."
            )
        if tap.site == "heads" and tap.layer not in self.attending:
            raise InputError(
                f"Layer {tap.layer} has no attention heads, or has them in another size than most layers. "
                f"Choose among these: {list(self.attending)}."
            )

    def check_steer(self, steer: Steer) -> None:
        if steer.site == EVERYWHERE and self.has_streams:
            raise InputError(
                "This model has several residual streams, and removing a direction everywhere is defined for one. "
                f"Name the layers instead, as in --layer 0-{self.n_blocks - 1}."
            )
        for layer, vector in steer.on_blocks(self.n_blocks).vectors.items():
            self.check_tap(Tap(layer, steer.site))
            wanted = (self.n_heads, self.head_size) if steer.site == "heads" else (self.hidden_size,)
            if vector.shape != wanted:
                raise InputError(
                    f"The vector's size is {' × '.join(map(str, vector.shape))}, but this model needs "
                    f"{' × '.join(map(str, wanted))}. Use the model that the vector was built for."
                )


def layer_configs(config: Any, count: int | None = None) -> list[Any]:
    """Each block's configuration. Where blocks differ, as Gemma 4's do, the model's own refuses to give their sizes."""
    text = config.get_text_config()
    if getattr(text, "is_heterogeneous", False):
        return list(text.per_layer_config)[:count]
    return [text] * (count or next(filter(None, (getattr(text, name, 0) for name in BLOCK_COUNTS)), 0))


def is_for_text(name: str) -> bool:
    """Whether a weight or module of this name runs on text, as a multimodal model's image encoder does not."""
    return not any(sense in name for sense in OTHER_SENSES)


def commonest(values: Iterable[T | None]) -> T | None:
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=counts.__getitem__, default=None)


def length_thresholds(config: Any) -> list[int]:
    """Lengths past which, by its configuration, the model attends differently."""
    settings = config.get_text_config().to_dict()
    groups = [settings, settings.get("rope_parameters") or {}, *(settings.get("per_layer_config") or {}).values()]
    named = (item for group in groups for item in group.items())
    return sorted({n for name, n in named if LENGTH_SETTING.search(name) and type(n) is int and n > 0})


def longrope_switch(config: Any) -> int | None:
    """The length past which every position's rotation changes, so that nothing computed before it can be reused."""
    settings = config.get_text_config().to_dict()
    rope = settings.get("rope_parameters") or {}
    if rope.get("rope_type") != "longrope":
        return None
    return rope.get("original_max_position_embeddings") or settings["original_max_position_embeddings"]
