"""The `Steer`: what is done to a model's states, where, and how strongly."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.operators import OPERATORS, Operator

POSITIONS = ("answer", "response", "all", "scenario")
Site = Literal["block", "heads"]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Steer:
    """Add `alpha * vector` to the output of zero-based decoder block `layer`.

    `vector` is a tensor or array of the model's hidden size, or `{layer: vector}` for several layers.
    `at` names the tokens: "answer" (the prompt's last), "response" (that one and all later ones), "all",
    "scenario" (the item's last token, in an audit), or an index into the prompt's tokens.
    With `site="heads"` each vector is [heads, head size] and is added to the attention heads' outputs,
    before the output projection.
    `op="ablate"` removes the vector's direction from the state instead, and alpha is the share removed.
    `op="clamp"` holds the state's coordinate along that direction, as a unit vector, at alpha.
    """

    vectors: Mapping[int, np.ndarray]
    alpha: float
    at: str | int
    site: Site
    op: str

    def __init__(
        self,
        vector: Any,
        layer: int | None = None,
        alpha: float = 1.0,
        at: str | int = "answer",
        *,
        site: Site = "block",
        op: str = "add",
    ) -> None:
        if isinstance(vector, Mapping) == (layer is not None):
            raise InputError("Give either one vector and its `layer`, or {layer: vector} and no `layer`.")
        by_layer: Mapping[Any, Any] = vector if isinstance(vector, Mapping) else {layer: vector}
        if not by_layer:
            raise InputError("The steer has no layers. Give at least one {layer: vector}.")
        for index in by_layer:
            if not isinstance(index, Integral) or int(index) < 0:
                raise InputError(f"Layer {index!r} is not a block number. Count blocks from 0.")
        if not (isinstance(at, Integral) or at in POSITIONS):
            raise InputError(f"Unknown position at={at!r}. Use {', '.join(POSITIONS)} or a token index.")
        if site not in ("block", "heads"):
            raise InputError(f"Unknown site {site!r}. Use 'block' or 'heads'.")
        if op not in OPERATORS:
            raise InputError(f"Unknown operator op={op!r}. Use {', '.join(OPERATORS)}.")
        if not np.isfinite(alpha):
            raise InputError(f"alpha is {alpha}. Give a finite dose.")
        vectors = {int(index): _as_array(by_layer[index], index, site) for index in sorted(by_layer)}
        if len({array.shape for array in vectors.values()}) > 1:
            raise InputError("The steer's layers differ in size. Give vectors from one model.")
        object.__setattr__(self, "vectors", vectors)
        object.__setattr__(self, "alpha", float(alpha))
        object.__setattr__(self, "at", at if isinstance(at, str) else int(at))
        object.__setattr__(self, "site", site)
        object.__setattr__(self, "op", op)

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.op]

    @property
    def is_idle(self) -> bool:
        """Whether it leaves every state as it is."""
        return not self.norm or (not self.alpha and self.operator.idle_at_zero)

    @property
    def is_inside_prompt(self) -> bool:
        """Whether scoring it costs a pass over the prompt, and not only over its end."""
        return self.at not in ("answer", "response")

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(self.vectors)

    @property
    def size(self) -> int:
        """How many numbers each layer's vector has."""
        return self.vectors[self.layers[0]].size

    @property
    def norm(self) -> float:
        """The length of all layers' vectors together, before alpha."""
        return float(np.linalg.norm(np.stack(list(self.vectors.values())).astype(np.float64)))

    @cached_property
    def digest(self) -> str:
        """A hash of everything that decides what the steer does."""
        operator = () if self.op == "add" else (self.op,)  # stored runs know additions without it
        content = hashlib.sha256(repr((self.layers, self.alpha, self.at, self.site, *operator)).encode())
        for array in self.vectors.values():
            content.update(array.tobytes())
        return content.hexdigest()[:16]

    def replace(
        self,
        *,
        vectors: Mapping[int, Any] | None = None,
        alpha: float | None = None,
        at: str | int | None = None,
        op: str | None = None,
    ) -> "Steer":
        """A copy with some parts changed."""
        return Steer(
            self.vectors if vectors is None else vectors,
            alpha=self.alpha if alpha is None else alpha,
            at=self.at if at is None else at,
            site=self.site,
            op=op or self.op,
        )

    def __repr__(self) -> str:
        return (
            f"Steer(layers={list(self.layers)}, norm={self.norm:.4g}, alpha={self.alpha:g}, "
            f"at={self.at!r}, site={self.site!r}, op={self.op!r})"
        )


def _as_array(vector: Any, layer: int, site: Site) -> np.ndarray:
    if hasattr(vector, "detach"):  # a torch tensor, in any dtype and on any device
        vector = vector.detach().cpu().float().numpy()
    try:
        array = np.array(vector, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"The vector for layer {layer} is not numbers. Give a tensor or array.") from error
    if site == "block" and array.ndim > 1 and array.size == array.shape[-1]:
        array = array.reshape(-1)
    if array.ndim != (1 if site == "block" else 2) or not array.size:
        wanted = "[hidden size]" if site == "block" else "[heads, head size]"
        raise InputError(f"The vector for layer {layer} has shape {list(array.shape)}. Give {wanted}.")
    if not np.isfinite(array).all():
        raise InputError(
            f"The vector for layer {layer} holds NaN or infinity. Build it again, in float32 if it overflowed."
        )
    array.flags.writeable = False
    return array
