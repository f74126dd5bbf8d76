"""What a vector file holds, as far as the file says, with the questions that it leaves open."""

import dataclasses
from typing import Any

import numpy as np

from steeraudit.vectors.formats.loading import (
    Layers,
    OptionNeeded,
    act_everywhere,
    choose_tokens,
    layers_from_start,
    naming,
    place_layers,
    read_contents,
)


def describe_vector(
    source: Any,
    *,
    layers: Layers | None = None,
    n_blocks: int | None = None,
    format: str | None = None,
    row: int | None = None,
) -> dict[str, Any]:
    """A summary that is ready for JSON. Unlike `load_vector`, it never insists on an option.

    `layers` is keyed by the layer whose output is steered; vectors with no known layer are under `unplaced`.
    `needs` says what `load_vector` would ask for.
    """
    reader, contents = read_contents(source, n_blocks, format, row)
    with naming(source):
        contents, blocks = act_everywhere(contents, layers, None)
    notes, needs = list(contents.notes), [contents.row_question] if contents.row_question else []
    placed: dict[int, np.ndarray] = {}
    unplaced: list[np.ndarray] = []
    at = None
    with naming(source):
        try:
            placed, layer_notes = place_layers(contents, blocks, n_blocks)
            notes += layer_notes
        except OptionNeeded as question:
            needs.append(str(question))
            if contents.rows is not None:
                unplaced = list(contents.rows)
            elif n_blocks is None and min(contents.layers) < 0:
                unplaced = list(contents.layers.values())
            else:
                placed = layers_from_start(contents, n_blocks)
        try:
            at, token_notes = choose_tokens(reader, contents, None)
            notes += token_notes
        except OptionNeeded as question:
            needs.append(str(question))
    hidden_size = [*placed.values(), *unplaced][0].size
    if contents.row_question:  # the norms would be those of a row that nobody chose
        placed, unplaced = {}, []
    return {
        "format": reader.name,
        "hidden_size": hidden_size,
        "layers": {str(layer): _measure(vector) for layer, vector in placed.items()},
        "unplaced": [_measure(vector) for vector in unplaced],
        "site": contents.site,
        "op": contents.op,
        "at": at,
        "alpha": 1.0 if contents.alpha is None else contents.alpha,
        "has_dose": contents.alpha is not None,
        **dataclasses.asdict(contents.provenance),
        "notes": notes,
        "needs": needs,
    }


def _measure(vector: np.ndarray) -> dict[str, float]:
    return {"norm": float(np.linalg.norm(vector.astype(np.float64)))}
