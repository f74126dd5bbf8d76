"""`clamp`: the state's coordinate along the vector's unit direction is held at alpha."""

from typing import TYPE_CHECKING

from steeraudit.vectors.operators.ablate import unit
from steeraudit.vectors.operators.operator import Operator

if TYPE_CHECKING:
    from torch import Tensor


def change(state: "Tensor", vector: "Tensor", alpha: "Tensor") -> "Tensor":
    direction = unit(vector)
    return (alpha - (state * direction).sum(-1, keepdim=True)) * direction


OPERATOR = Operator(change, idle_at_zero=False)
