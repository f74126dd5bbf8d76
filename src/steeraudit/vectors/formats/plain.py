"""Arrays that follow no tool's convention: one vector, a matrix, or {layer: vector}."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from steeraudit.vectors.formats.containers import kind_of
from steeraudit.vectors.formats.contents import Contents, Format, Source, Writer
from steeraudit.vectors.formats.values import as_rows, by_layer, format_layers, is_array, is_layer
from steeraudit.vectors.steer import Provenance, Steer


def _recognises(source: Source) -> bool:
    value = source.value
    if isinstance(value, Mapping):
        return all(map(is_layer, value)) or (len(value) == 1 and is_array(next(iter(value.values()))))
    return is_array(value) or isinstance(value, list | tuple)


def _read(source: Source) -> Contents:
    value = source.value
    if isinstance(value, Mapping):
        if len(value) != 1 or is_layer(next(iter(value))):
            return Contents(by_layer(value))
        (value,) = value.values()
    return Contents(rows=as_rows(value))


def _write(path: Path, name: str, steer: Steer, provenance: Provenance) -> list[str]:
    reload = f"Read it back with --at {steer.at}"
    if kind_of(path) == ".pt":
        import torch

        torch.save({layer: torch.tensor(vector) for layer, vector in steer.vectors.items()}, path)
        return [f"A plain .pt file is {{layer: tensor}} and does not record the tokens. {reload}."]
    rows = np.stack(list(steer.vectors.values()))
    with path.open("wb") as file:
        np.save(file, rows[0] if len(rows) == 1 else rows, allow_pickle=False)
    return [f"A .npy file records neither layers nor tokens. {reload} --layer {format_layers(steer.layers)}."]


FORMAT = Format(
    "plain",
    (".npy", ".pt", ".safetensors", ".svec", ""),
    _recognises,
    _read,
    Writer((".npy", ".pt"), _write, default_for=re.compile(".*")),
    default_at="answer",
)
