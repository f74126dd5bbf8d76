"""steeraudit's own safetensors file, which records everything that an audit needs."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from steeraudit.errors import InputError
from steeraudit.vectors.formats.contents import Contents, Format, Source, Writer
from steeraudit.vectors.formats.values import MAX_LAYERS, as_floats, check_count, quoted
from steeraudit.vectors.steer import Provenance, Site, Steer

# A reader of version 1 ignores keys that it does not know, and would add a vector that is to be ablated.
VERSION, VERSION_WITH_OP, VERSION_EVERYWHERE = "1", "1.1", "1.2"
T = TypeVar("T")


class _Placement(BaseModel):
    layers: list[int]
    dose: FiniteFloat
    positions: int | str
    site: Site
    op: str = "add"
    has_dose: bool = True


def provenance_fields(provenance: Provenance) -> dict[str, str]:
    """Provenance as metadata, whose values can only be text: each is JSON."""
    return {name: json.dumps(value) for name, value in dataclasses.asdict(provenance).items()}


def read_provenance(metadata: Mapping[str, Any]) -> Provenance:
    return _parse(Provenance, [field.name for field in dataclasses.fields(Provenance)], metadata)


def _parse(kind: type[T], names: list[str], metadata: Mapping[str, Any]) -> T:
    try:
        return TypeAdapter(kind).validate_python(
            {name: json.loads(metadata[name]) for name in names if name in metadata}
        )
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise InputError(f"Its {name!r} field is missing or damaged. Save the vector again.") from error
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError("Its metadata is damaged. Save the vector again.") from error


def _recognises(source: Source) -> bool:
    return isinstance(source.value, Steer) or source.metadata.get("producer") == "steeraudit"


def _read(source: Source) -> Contents:
    if isinstance(source.value, Steer):
        return _contents(source.value, source.value.provenance)
    if not _recognises(source):
        raise InputError("steeraudit did not write it. Leave out --vector-format, or name its tool.")
    version = source.metadata.get("format")
    if version not in (VERSION, VERSION_WITH_OP, VERSION_EVERYWHERE):
        raise InputError(
            f"It is in vector format {quoted(version)}, and this steeraudit reads up to {VERSION_EVERYWHERE}. "
            "If a newer steeraudit wrote it, upgrade."
        )
    placement = _parse(_Placement, list(_Placement.model_fields), source.metadata)
    names = {layer: f"layer.{layer}" for layer in placement.layers}
    if set(names.values()) != set(source.value) or any(layer > MAX_LAYERS for layer in names):
        raise InputError("Its tensors are not those of the layers that it lists. Save the vector again.")
    check_count(sum(tensor.size for tensor in source.value.values()))
    vectors = {layer: as_floats(source.value[name]) for layer, name in names.items()}
    dose = placement.dose if placement.has_dose else None
    steer = Steer(vectors, alpha=dose, at=placement.positions, site=placement.site, op=placement.op)
    return _contents(steer, read_provenance(source.metadata))


def _contents(steer: Steer, provenance: Provenance) -> Contents:
    dose = steer.alpha if steer.has_dose else None
    return Contents(
        steer.vectors, is_whole=True, at=steer.at, alpha=dose, site=steer.site, op=steer.op, provenance=provenance
    )


def _write(path: Path, name: str, steer: Steer, provenance: Provenance) -> list[str]:
    from safetensors.numpy import save

    placement = {"layers": steer.layers, "dose": steer.alpha, "positions": steer.at, "site": steer.site}
    metadata = {"producer": "steeraudit", "format": VERSION, **provenance_fields(provenance)}
    if steer.op != "add":
        metadata |= {"format": VERSION_WITH_OP, "op": json.dumps(steer.op)}
    if steer.site == "everywhere":
        metadata["format"] = VERSION_EVERYWHERE
    if not steer.has_dose:
        placement["has_dose"] = False
    metadata |= {key: json.dumps(value) for key, value in placement.items()}
    # safetensors writes an array's memory as it lies, so a transposed one must be copied into row order.
    tensors = {f"layer.{layer}": vector.copy(order="C") for layer, vector in steer.vectors.items()}
    path.write_bytes(save(tensors, metadata))
    return []


FORMAT = Format(
    "steeraudit",
    (".safetensors", ""),
    _recognises,
    _read,
    Writer((".safetensors",), _write, keeps=("dose", "provenance", "heads", "op")),
)
