"""refusal_direction's direction.pt, with its layer in a file beside it: added to block k's *input* at every token."""

from collections.abc import Mapping
from typing import Any

from steeraudit.errors import InputError
from steeraudit.vectors.formats.containers import open_file
from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.values import as_rows, as_vector, is_array, is_layer, outputs_of_previous_blocks


def _metadata(source: Source) -> Mapping[str, Any]:
    path = source.path and source.path.with_name(f"{source.path.stem}_metadata.json")
    if not path or not path.exists():
        return {}
    try:
        metadata = open_file(path)[1].value
    except InputError as error:
        raise InputError(f"Its layer may be in {path.name}, which cannot be used. {error}") from error
    return metadata if isinstance(metadata, Mapping) else {}


def _recognises(source: Source) -> bool:
    return is_array(source.value) and len(as_rows(source.value)) == 1 and {"pos", "layer"} <= _metadata(source).keys()


def _read(source: Source) -> Contents:
    vector, layer = as_vector(source.value), _metadata(source).get("layer")
    if layer is None:
        return Contents(rows=vector[None], at="all", ablated_everywhere=True)
    if not is_layer(layer) or int(layer) < 0:
        raise InputError("The layer in its metadata file is not a block number. Correct it, or remove that file.")
    # `pos` is only the token at which the direction was measured.
    layers, notes = outputs_of_previous_blocks({int(layer): vector})
    return Contents(layers, movable=True, at="all", ablated_everywhere=True, notes=tuple(notes))


FORMAT = Format("refusal-direction", (".pt",), _recognises, _read)
