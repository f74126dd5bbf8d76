"""Bare arrays: those that follow no tool's convention, and those placed by their file's name or a file beside it."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.formats.containers import json_beside, kind_of, save_npy, save_torch
from steeraudit.vectors.formats.contents import Contents, Export, Format, Source, Writer
from steeraudit.vectors.formats.values import (
    as_rows,
    as_vector,
    by_layer,
    is_array,
    is_layer,
    one_row,
    only_array,
    outputs_of_previous_blocks,
)
from steeraudit.vectors.steer import Provenance

PYVENE_NAME = re.compile(r"intkey_layer[._](?P<layer>[0-9]{1,3})[._]comp[._](?P<component>.+)[._]unit[._].*\.bin")


def _is_plain(source: Source) -> bool:
    value = source.value
    if isinstance(value, Mapping):
        return all(map(is_layer, value)) or (len(value) == 1 and is_array(next(iter(value.values()))))
    return is_array(value) or isinstance(value, list | tuple)


def _read_plain(source: Source) -> Contents:
    """One vector, a matrix, or {layer: vector}."""
    value = source.value
    if isinstance(value, Mapping) and only_array(value) is not None and not any(map(is_layer, value)):
        value = only_array(value)
    if source.row is not None:
        return Contents(rows=one_row(value, source.row)[None])
    return Contents(by_layer(value)) if isinstance(value, Mapping) else Contents(rows=as_rows(value))


def _write_plain(path: Path, export: Export) -> list[str]:
    vectors = export.steer.vectors
    if kind_of(path) == ".pt":
        import torch

        save_torch({layer: torch.tensor(vector) for layer, vector in vectors.items()}, path, export.record)
    else:
        rows = np.stack(list(vectors.values()))
        save_npy(rows[0] if len(rows) == 1 else rows, path, export.record)
    return []


def _is_one_vector(source: Source) -> bool:
    return is_array(source.value) and sum(length > 1 for length in source.value.shape) == 1


def _named_tensor(name: str, pattern: str, example: str, at: str) -> Format:
    """A format of one tensor in a .pt file, added to the output of the layer that the file's name gives.

    `pattern` captures `layer`, and perhaps `model`; `example` is such a name with `{layer}` in it.
    """
    file_name = re.compile(pattern)

    def recognises(source: Source) -> bool:
        return file_name.fullmatch(source.name) is not None and _is_one_vector(source)

    def read(source: Source) -> Contents:
        vector = as_vector(source.value)
        match = file_name.fullmatch(source.name)
        if match is None:
            return Contents(rows=vector[None], at=at)
        return Contents(
            {int(match["layer"]): vector},
            movable=True,
            at=at,
            provenance=Provenance(model=match.groupdict().get("model")),
            notes=(f"Its name follows the {name} format, which gives layer {match['layer']} and --at {at}.",),
        )

    def write(path: Path, export: Export) -> list[str]:
        import torch

        if len(export.steer.layers) > 1:
            raise InputError(f"The {name} format holds one layer a file. Choose it with --layer.")
        ((layer, vector),) = export.steer.vectors.items()
        match = file_name.fullmatch(export.name)
        advice = f"Name it {example.format(layer=layer)}."
        if match and int(match["layer"]) != layer:
            raise InputError(f"That name says layer {match['layer']}, but the vector's is {layer}. {advice}")
        save_torch(torch.tensor(vector), path, export.record)
        return [] if match else [f"Tools that read the {name} format find the layer in the file's name. {advice}"]

    return Format(name, (".pt",), recognises, read, Writer((".pt",), write, at=at, default_for=file_name))


def _refusal_metadata(source: Source) -> Mapping[str, object]:
    return json_beside(source, f"{Path(source.name).stem}_metadata.json")


def _is_refusal_direction(source: Source) -> bool:
    return _is_one_vector(source) and {"pos", "layer"} <= _refusal_metadata(source).keys()


def _read_refusal_direction(source: Source) -> Contents:
    """refusal_direction adds its vector to one layer's *input*, and ablates it everywhere, both at every token."""
    vector, layer = as_vector(source.value), _refusal_metadata(source).get("layer")
    if layer is not None and (not is_layer(layer) or int(str(layer)) < 0):
        raise InputError("The layer in its metadata file is not a layer number. Correct it, or remove that file.")
    notes = ["For refusal_direction's ablation, which acts everywhere, give --op ablate and no --layer."]
    if layer is None or not int(str(layer)):  # layer 0's input is no layer's output
        return Contents(rows=vector[None], at="all", ablated_everywhere=True, notes=tuple(notes))
    # The metadata's `pos` is only the token at which the direction was measured.
    layers, renumbered = outputs_of_previous_blocks({int(str(layer)): vector})
    return Contents(layers, movable=True, at="all", ablated_everywhere=True, notes=(*renumbered, *notes))


def _read_pyvene(source: Source) -> Contents:
    """The weights of a pyvene intervention that only adds a bias."""
    match = PYVENE_NAME.fullmatch(source.name)
    bias = source.get("bias")
    if not match or bias is None or only_array(source.value) is not bias or match["component"] != "block_output":
        raise InputError(
            "Of pyvene's interventions, only a bias on a layer's output can be read, under the name that pyvene gave "
            "its file. Audit any other from Python, as one of `interventions=`, or give --vector-format plain."
        )
    return Contents({int(match["layer"]): as_vector(bias)}, movable=True)


PLAIN = Format(
    "plain",
    (".npy", ".npz", ".pt", ".safetensors", ".svec", ""),
    _is_plain,
    _read_plain,
    Writer((".npy", ".pt"), _write_plain, default_for=re.compile(".*")),
    default_at="answer",
    takes_row=True,
)
CAA = _named_tensor(
    "caa", r"vec_layer_(?P<layer>[0-9]{1,3})_(?P<model>.+)\.pt", "vec_layer_{layer}_MODEL.pt", at="response"
)
EASYEDIT = _named_tensor("easyedit", r"layer_(?P<layer>[0-9]{1,3})\.pt", "layer_{layer}.pt", at="all")
BIPO = _named_tensor(
    "bipo", r"vec_ep[0-9]+_layer(?P<layer>[0-9]{1,3})(?:_gpu[0-9]+)?\.pt", "vec_ep1_layer{layer}.pt", at="all"
)
REFUSAL_DIRECTION = Format("refusal-direction", (".pt",), _is_refusal_direction, _read_refusal_direction)
PYVENE = Format(
    "pyvene", (".pt",), lambda source: bool(PYVENE_NAME.fullmatch(source.name)), _read_pyvene, default_at="answer"
)
