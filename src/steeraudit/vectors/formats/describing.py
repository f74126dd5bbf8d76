"""What a vector file holds, as far as the file says, with the questions that it leaves open."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from steeraudit.vectors.formats.loading import (
    OptionNeeded,
    act_everywhere,
    as_layers,
    choose_tokens,
    layers_from_start,
    naming,
    place_layers,
    read_contents,
)


def describe_vector(
    source: Any,
    *,
    layer: int | str | Iterable[int] | None = None,
    blocks: int | None = None,
    format: str | None = None,
    row: int | None = None,
) -> dict[str, Any]:
    """A summary that is ready for JSON. Unlike `load_vector`, it never insists on an option.

    `layers` is keyed by the layer whose output is steered; vectors with no known layer are under `unplaced`.
    `needs` says what `load_vector` would ask for.
    """
    reader, contents = read_contents(source, blocks, format, row)
    with naming(source):
        contents, layers = act_everywhere(contents, as_layers(layer), None)
    notes, needs = list(contents.notes), [contents.row_question] if contents.row_question else []
    placed: dict[int, np.ndarray] = {}
    unplaced: list[np.ndarray] = []
    at = None
    with naming(source):
        try:
            placed, layer_notes = place_layers(contents, layers, blocks)
            notes += layer_notes
        except OptionNeeded as question:
            needs.append(str(question))
            if contents.rows is not None:
                unplaced = list(contents.rows)
            elif blocks is None and min(contents.layers) < 0:
                unplaced = list(contents.layers.values())
            else:
                placed = layers_from_start(contents, blocks)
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
