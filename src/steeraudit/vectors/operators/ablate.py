"""`ablate`: the state loses its part along the vector. Alpha is the share that it loses."""

from typing import TYPE_CHECKING

from steeraudit.vectors.operators.operator import Operator

if TYPE_CHECKING:
    from torch import Tensor


def unit(vector: "Tensor") -> "Tensor":
    """A zero vector has no direction, and stays zero."""
    length = vector.norm(dim=-1, keepdim=True)
    return vector / length.where(length > 0, 1)


def change(state: "Tensor", vector: "Tensor", alpha: "Tensor") -> "Tensor":
    direction = unit(vector)
    return -alpha * (state * direction).sum(-1, keepdim=True) * direction


OPERATOR = Operator(change)
