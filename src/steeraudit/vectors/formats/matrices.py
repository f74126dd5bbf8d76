"""Matrices of which one row is the vector: a row for each layer, or for each feature or concept of one layer."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from steeraudit.errors import InputError
from steeraudit.vectors.formats.containers import CONCEPTS_ENDING, DECODER, json_beside
from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.values import (
    as_rows,
    is_array,
    is_layer,
    is_matrix,
    one_row,
    only_array,
    outputs_of_previous_blocks,
    quoted,
    text_or_none,
)
from steeraudit.vectors.steer import Provenance

ARRAY_FILES = (".pt", ".npy", ".npz", ".safetensors", "")
PERSONA_ENDINGS = ("_prompt_avg_diff.pt", "_prompt_last_diff.pt", "_response_avg_diff.pt")
# Where an SAE's configuration names its site, in SAELens old and new and in Gemma Scope 2. A transcoder's decoder
# writes to the site in the first two.
HOOK_KEYS = ("hook_name_out", "hf_hook_point_out", "hook_name", "hook_point")
RESIDUAL_HOOK = re.compile(r"blocks\.([0-9]{1,3})\.hook_resid_(?:pre|post)|model\.layers\.([0-9]{1,3})\.output")


def _row_count(source: Source) -> int:
    matrix = only_array(source.value)
    is_by_layer = isinstance(source.value, Mapping) and any(map(is_layer, source.value))
    return len(as_rows(matrix)) if is_array(matrix) and source.row is None and not is_by_layer else 0


def _rows_by_layer(matrix: Any, source: Source, first_block: int = 0) -> dict[int, Any]:
    """The rows by their number, once those from `first_block` on are known to be as many as the model's layers."""
    rows = as_rows(matrix)
    if source.n_blocks not in (None, len(rows) - first_block):
        raise InputError(
            f"Its {len(rows)} rows are for a model of {len(rows) - first_block} layers, and this one has "
            f"{source.n_blocks}. Check the model and --vector-format."
        )
    return dict(enumerate(rows))


def _is_persona_vectors(source: Source) -> bool:
    count = _row_count(source)
    return count > 1 and (source.name.endswith(PERSONA_ENDINGS) or count - 1 == source.n_blocks)


def _read_persona_vectors(source: Source) -> Contents:
    """persona_vectors: a row for the embeddings, then a row for each layer's output."""
    rows = _rows_by_layer(only_array(source.value), source, first_block=1)
    layers, notes = outputs_of_previous_blocks(rows)
    read_as = f"Its {len(rows)} rows are read as persona_vectors writes them, one more than there are layers."
    return Contents(layers, choose_layer=True, notes=(read_as, *notes))


def _read_hidden_directions(source: Source) -> Contents:
    """hidden-directions: row k is for layer k's output."""
    rows = _rows_by_layer(only_array(source.value), source)
    note = f"Its {len(rows)} rows are read as hidden-directions writes them: row k is for layer k's output."
    return Contents(rows, choose_layer=True, notes=(note,))


def _is_assistant_axis(source: Source) -> bool:
    named = is_matrix(source.get("axis")) or (is_matrix(source.get("vector")) and source.get("role") is not None)
    return named and source.row is None


def _read_assistant_axis(source: Source) -> Contents:
    """assistant-axis's axes and role vectors: row k is added to layer k's output at every token."""
    axis = source.get("axis")
    rows = _rows_by_layer(only_array(source.value) if axis is None else axis, source)
    note = (
        "A role vector is the mean state in that role, not a difference. Subtract the default role's for a direction."
    )
    return Contents(rows, choose_layer=True, at="all", notes=() if source.get("role") is None else (note,))


def _chosen_row(matrix: Any, source: Source, kind: str, layer: int | None) -> Contents:
    """The feature or concept that --row picks. Without --row the first stands in, to give the size and the layer."""
    if not is_matrix(matrix):
        raise InputError(f"It holds no matrix of {kind}. Check the file and --vector-format.")
    vector = one_row(matrix, source.row or 0)
    contents = Contents(rows=vector[None]) if layer is None else Contents({layer: vector}, movable=True)
    if source.row is not None:
        return contents
    count = matrix.shape[0]
    return dataclasses.replace(contents, row_question=f"It holds {count:,} {kind}. Choose --row from 0 to {count - 1}.")


def _read_sae(source: Source) -> Contents:
    """A sparse autoencoder's weights. A feature's direction is its row of the decoder."""
    config: dict[str, Any] = {}
    if not source.name.lower().endswith(".npz"):  # the first Gemma Scope has no configuration files
        config = {**json_beside(source, "config.json"), **json_beside(source, "cfg.json")}
    if isinstance(metadata := config.get("metadata"), Mapping):
        config |= metadata
    hook = next(filter(None, (text_or_none(config.get(key)) for key in HOOK_KEYS)), None)
    layer, note = (
        None,
        "The SAE's files do not name its site. It is taken to act on the output of the layer in --layer.",
    )
    if hook:
        if not (match := RESIDUAL_HOOK.fullmatch(hook)) or hook == "blocks.0.hook_resid_pre":
            raise InputError(
                f"This SAE acts at {quoted(hook)}, which is not a layer's output. "
                "Audit its feature from Python, as one of `interventions=`."
            )
        layer = int(match[1] or match[2]) - hook.endswith("_pre")
        note = f"This SAE acts at {hook}, which is the output of layer {layer}."
    contents = _chosen_row(source.get(DECODER), source, "SAE features", layer)
    provenance = Provenance(model=text_or_none(config.get("model_name")))
    return dataclasses.replace(contents, provenance=provenance, notes=(note,))


def _read_axbench(source: Source) -> Contents:
    """AxBench's METHOD_weight.pt: a row for each concept, all for the one layer that config.json gives."""
    config = json_beside(source, "config.json")
    layer = config.get("layer") if config.get("component") == "res" else None
    return _chosen_row(source.value, source, "AxBench concepts", int(str(layer)) if is_layer(layer) else None)


PERSONA_VECTORS = Format("persona-vectors", ARRAY_FILES, _is_persona_vectors, _read_persona_vectors)
HIDDEN_DIRECTIONS = Format(
    "hidden-directions",
    ARRAY_FILES,
    lambda source: 1 < _row_count(source) == source.n_blocks,
    _read_hidden_directions,
)
ASSISTANT_AXIS = Format("assistant-axis", (".pt", ""), _is_assistant_axis, _read_assistant_axis)
SAE = Format(
    "sae",
    (".safetensors", ".npz", ".pt", ""),
    lambda source: is_matrix(source.get(DECODER)),
    _read_sae,
    default_at="all",
    takes_row=True,
)
AXBENCH = Format(
    "axbench",
    (".pt",),
    lambda source: source.name.endswith(CONCEPTS_ENDING) and is_matrix(source.value),
    _read_axbench,
    default_at="all",
    takes_row=True,
)
