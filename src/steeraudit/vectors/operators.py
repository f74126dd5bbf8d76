"""What a steer does to a state. A new operator is one function here, and one line in `OPERATORS`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor


class Operator(NamedTuple):
    """`change(state, vector, alpha)` is what gets added to the steered tokens' states.

    All three are float32 tensors that broadcast against each other, with the hidden size as the last axis.
    """

    change: Callable[["Tensor", "Tensor", "Tensor"], "Tensor"]
    idle_at_zero: bool = True  # alpha 0 leaves the model as it is


def add(state: "Tensor", vector: "Tensor", alpha: "Tensor") -> "Tensor":
    """The state gains alpha times the vector."""
    return alpha * vector


def ablate(state: "Tensor", vector: "Tensor", alpha: "Tensor") -> "Tensor":
    """The state loses its part along the vector. Alpha is the share that it loses."""
    direction = _unit(vector)
    return -alpha * (state * direction).sum(-1, keepdim=True) * direction


def clamp(state: "Tensor", vector: "Tensor", alpha: "Tensor") -> "Tensor":
    """The state's coordinate along the vector's unit direction is held at alpha."""
    direction = _unit(vector)
    return (alpha - (state * direction).sum(-1, keepdim=True)) * direction


def _unit(vector: "Tensor") -> "Tensor":
    """The vector at length 1. A zero vector has no direction, and stays zero."""
    length = vector.norm(dim=-1, keepdim=True)
    return vector / length.where(length > 0, 1)


OPERATORS: dict[str, Operator] = {
    "add": Operator(add),
    "ablate": Operator(ablate),
    "clamp": Operator(clamp, idle_at_zero=False),
}
