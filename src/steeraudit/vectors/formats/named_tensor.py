"""What CAA, EasyEdit and BiPO share: a .pt file of one bare tensor, with the layer in the file's name."""

import re
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.vectors.formats.contents import Contents, Format, Source, Writer
from steeraudit.vectors.formats.values import as_rows, as_vector, is_array
from steeraudit.vectors.steer import Provenance, Steer


def named_tensor_format(name: str, pattern: str, example: str, at: str) -> Format:
    """`pattern` captures `layer`, and perhaps `model`; `example` is such a name with `{layer}` in it."""
    file_name = re.compile(pattern)

    def recognises(source: Source) -> bool:
        named = file_name.fullmatch(source.name) is not None
        return named and is_array(source.value) and len(as_rows(source.value)) == 1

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

    def write(path: Path, final_name: str, steer: Steer, provenance: Provenance) -> list[str]:
        import torch

        if len(steer.layers) > 1:
            raise InputError(f"The {name} format holds one layer a file. Choose it with --layer.")
        (layer,) = steer.layers
        advice = f"Name it {example.format(layer=layer)}."
        match = file_name.fullmatch(final_name)
        if match and int(match["layer"]) != layer:
            raise InputError(f"That name says layer {match['layer']}, but the vector's is {layer}. {advice}")
        torch.save(torch.tensor(steer.vectors[layer]), path)
        return [] if match else [f"The {name} format records the layer only in the file's name. {advice}"]

    return Format(name, (".pt",), recognises, read, Writer((".pt",), write, at=at, default_for=file_name))
