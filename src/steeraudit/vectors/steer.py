"""The `Steer`: what is done to a model's states, where, and how strongly."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Final, Literal, get_args

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.operators import OPERATORS, Operator

POSITIONS = ("answer", "response", "all", "scenario")
Site = Literal["block", "heads", "everywhere"]
EVERYWHERE: Final = "everywhere"


@dataclass(frozen=True)
class Provenance:
    """How a vector was made. None means that its file does not say."""

    model: str | None = None
    method: str | None = None
    contrast: tuple[str, str] | None = None
    # Labels in identifier order.
    extracted_under: tuple[str, ...] | Literal["unknown"] | None = None
    # Hashes of the texts that the vector was fitted or chosen on.
    fitted_on: tuple[str, ...] = ()
    # The model's family, as in its configuration ("llama"), and its layer count. Some exports depend on them.
    model_type: str | None = None
    n_blocks: int | None = None
    # The model's precision and a hash of its weights, as "float32:HASH". In another precision the hash differs.
    weights: str | None = None
    # The names of the files, or the trait, that it was built from.
    made_from: str | None = None
    # The claims that its audit supported and that it did not, and the `effect_digest` of the steer that was audited.
    passed: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    audited_as: str | None = None

    def unaudited(self) -> "Provenance":
        return dataclasses.replace(self, passed=(), failed=(), audited_as=None)


@dataclass(frozen=True)
class FileReading:
    """How a vector's file was understood: its format, and notes on what the file left open."""

    format: str
    notes: tuple[str, ...] = ()
    layer_notes: tuple[str, ...] = ()  # the notes that say how its layers were chosen

    def moved(self) -> "FileReading":
        """For the same vector at other layers."""
        return FileReading(self.format, tuple(note for note in self.notes if note not in self.layer_notes))


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Steer:
    """Add `alpha * vector` to the output of a decoder `layer`, counted from 0.

        steer = Steer(vector, layer=14, alpha=2, at="response")

    `vector` is a tensor or array of the model's hidden size, or `{layer: vector}` for several layers.
    Without `alpha` the steer is a bare direction: it acts at 1, and a free-text audit searches for its dose. Without
    `at` too, that audit keeps it on for the whole reply.
    `at` names the tokens: "answer" (the prompt's last; the default), "response" (that one and all later ones), "all",
    "scenario" (the item's last token, in an audit), or an index into the prompt's tokens.
    With `site="heads"` each vector is [heads, head size] and is added to the attention heads' outputs,
    before the output projection.
    `op="ablate"` removes the vector's direction from the state instead, and alpha is the share removed.
    `op="clamp"` holds the state's coordinate along that direction, as a unit vector, at alpha.
    `layer="everywhere"` ablates the direction from every layer's input and every attention and MLP output, by
    default at all tokens. `site="everywhere"` does the same with `{layer: vector}`, one for each layer.
    """

    vectors: Mapping[int, np.ndarray]
    alpha: float
    at: str | int
    site: Site
    op: str
    # These five change nothing in what the steer does, so they are no part of its digest.
    has_dose: bool  # whether alpha was chosen, by the user or in a file
    has_tokens: bool  # the same of `at`
    provenance: Provenance
    file: Path | None  # the file that it was read from
    reading: FileReading

    def __init__(
        self,
        vector: Any,
        layer: int | Literal["everywhere"] | None = None,
        alpha: float | None = None,
        at: str | int | None = None,
        *,
        site: Site = "block",
        op: str | None = None,
        provenance: Provenance | None = None,
        file: Path | None = None,
        reading: FileReading | None = None,
    ) -> None:
        if isinstance(vector, Mapping) == (layer is not None):
            raise InputError("Give either one vector and its `layer`, or {layer: vector} and no `layer`.")
        if isinstance(layer, str) and layer == EVERYWHERE and site != "heads":
            layer, site = 0, EVERYWHERE
        by_layer: Mapping[Any, Any] = vector if isinstance(vector, Mapping) else {layer: vector}
        object.__setattr__(self, "has_tokens", at is not None or site == EVERYWHERE)
        if at is None:
            at = "all" if site == EVERYWHERE else "answer"
        if op is None:
            op = "ablate" if site == EVERYWHERE else "add"
        _check_placement(list(by_layer), at, site, op)
        if alpha is not None and not np.isfinite(alpha):
            raise InputError(f"alpha is {alpha}. Give a finite dose.")
        vectors = {int(index): _as_array(by_layer[index], index, site) for index in sorted(by_layer)}
        if len({array.shape for array in vectors.values()}) > 1:
            raise InputError("The steer's layers differ in size. Give vectors from one model.")
        object.__setattr__(self, "vectors", vectors)
        object.__setattr__(self, "alpha", 1.0 if alpha is None else float(alpha))
        object.__setattr__(self, "at", at if isinstance(at, str) else int(at))
        object.__setattr__(self, "site", site)
        object.__setattr__(self, "op", op)
        object.__setattr__(self, "has_dose", alpha is not None)
        object.__setattr__(self, "file", file)
        object.__setattr__(self, "reading", reading or FileReading("steeraudit"))
        provenance = provenance or Provenance()
        if provenance.audited_as and provenance.audited_as != self.effect_digest:  # that audit was of another steer
            provenance = provenance.unaudited()
        object.__setattr__(self, "provenance", provenance)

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

    @property
    def effect_digest(self) -> str:
        """As `digest`, but the same whether or not the dose is multiplied in, as some formats need it to be."""
        if self.op != "add":
            return self.digest
        content = hashlib.sha256(repr((self.layers, self.at, self.site)).encode())
        with np.errstate(over="ignore", invalid="ignore"):
            content.update((self.alpha * np.stack(list(self.vectors.values()))).tobytes())
        return content.hexdigest()[:16]

    def replace(
        self,
        *,
        vectors: Mapping[int, Any] | None = None,
        alpha: float | None = None,
        at: str | int | None = None,
        op: str | None = None,
        provenance: Provenance | None = None,
        reading: FileReading | None = None,
    ) -> "Steer":
        """A copy with some parts changed."""
        return Steer(
            self.vectors if vectors is None else vectors,
            alpha=self.alpha if alpha is None and self.has_dose else alpha,
            at=self.at if at is None and self.has_tokens else at,
            site=self.site,
            op=op or self.op,
            provenance=provenance or self.provenance,
            file=self.file,
            reading=reading or self.reading,
        )

    def on_blocks(self, n_blocks: int) -> "Steer":
        """The steer for a model of this many layers: one vector that acts everywhere is given to each of them."""
        if self.site != EVERYWHERE or len(self.layers) == n_blocks:
            return self
        if len(self.layers) > 1:
            raise InputError(
                f"The steer has a vector for each of {len(self.layers)} layers, but the model has {n_blocks}. "
                "Use the model that it was built for."
            )
        return self.replace(vectors=dict.fromkeys(range(n_blocks), self.vectors[0]))

    def __repr__(self) -> str:
        return (
            f"Steer(layers={list(self.layers)}, norm={self.norm:.4g}, alpha={self.alpha:g}, "
            f"at={self.at!r}, site={self.site!r}, op={self.op!r})"
        )


def _check_placement(layers: list[Any], at: Any, site: Any, op: Any) -> None:
    if not layers:
        raise InputError("The steer has no layers. Give at least one {layer: vector}.")
    for index in layers:
        if not isinstance(index, Integral) or int(index) < 0:
            raise InputError(f"Layer {index!r} is not a layer's number. Count layers from 0.")
    if not (isinstance(at, Integral) or at in POSITIONS):
        raise InputError(f"Unknown position at={at!r}. Use {', '.join(POSITIONS)} or a token index.")
    if site not in get_args(Site):
        raise InputError(f"Unknown site {site!r}. Use {', '.join(get_args(Site))}.")
    if op not in OPERATORS:
        raise InputError(f"Unknown operator op={op!r}. Use {', '.join(OPERATORS)}.")
    if site == EVERYWHERE and op != "ablate":
        raise InputError(f"Only an ablation can act everywhere. Give --op ablate, or a number as --layer for {op!r}.")
    if site == EVERYWHERE and sorted(layers) != list(range(len(layers))):
        raise InputError("A steer that acts everywhere needs a vector for each layer, or Steer(vector, 'everywhere').")


def _as_array(vector: Any, layer: int, site: Site) -> np.ndarray:
    if hasattr(vector, "detach"):  # a torch tensor, in any dtype and on any device
        vector = vector.detach().cpu().float().numpy()
    try:
        array = np.array(vector, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"The vector for layer {layer} is not numbers. Give a tensor or array.") from error
    if site != "heads" and array.ndim > 1 and array.size == array.shape[-1]:
        array = array.reshape(-1)
    if array.ndim != (2 if site == "heads" else 1) or not array.size:
        wanted = "[heads, head size]" if site == "heads" else "[hidden size]"
        raise InputError(f"The vector for layer {layer} has shape {list(array.shape)}. Give {wanted}.")
    if not np.isfinite(array).all():
        raise InputError(
            f"The vector for layer {layer} holds NaN or infinity. Build it again, in float32 if it overflowed."
        )
    array.flags.writeable = False
    return array
