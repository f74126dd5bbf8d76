"""The public `load_vector` and `save_vector`: a vector's file as a `Steer`, and back."""

import logging
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

from steeraudit.errors import InputError
from steeraudit.vectors import formats
from steeraudit.vectors.steer import Steer

log = logging.getLogger("steeraudit")


def load_vector(
    source: Any,
    *,
    layer: int | str | Iterable[int] | None = None,
    alpha: float | None = None,
    at: str | None = None,
    op: str | None = None,
    format: str | None = None,
    blocks: int | None = None,
    row: int | None = None,
) -> Steer:
    """Read a vector file of ours or another tool's, or a repeng or steering-vectors object.

    The keywords mirror the options `--layer`, `--alpha`, `--at`, `--op`, `--vector-format`, `--blocks` and `--row`.
    The steer keeps what the file says it was fitted on, so auditing it is the same as auditing the file.
    """
    layers: Any = [layer] if isinstance(layer, Integral) else layer
    layers = formats.parse_layers(layers) if isinstance(layers, str) else layers
    loaded = formats.load_vector(
        source, layers=layers, alpha=alpha, at=at, op=op, format=format, n_blocks=blocks, row=row
    )
    for note in loaded.notes:
        log.warning("%s", note)
    return loaded.steer


def save_vector(steer: Steer, path: str | Path, *, format: str | None = None, model: Any = None) -> None:
    """Write a steer, with its provenance, in the format that the path's suffix names.

    `format` and `model` mirror `vector convert`'s `--to` and `--model`. A steer that the format cannot hold is
    refused, and so is replacing the file that the steer was read from, or one that steeraudit did not write.
    """
    if not isinstance(steer, Steer):
        raise InputError("save_vector takes a Steer and then a path: save_vector(Steer(vector, layer), path).")
    for note in formats.save_vector(path, steer, format=format, model=model):
        log.warning("%s", note)
