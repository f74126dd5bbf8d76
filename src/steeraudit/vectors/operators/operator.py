"""What an operator has to say about itself."""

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
