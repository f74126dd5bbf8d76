"""Our own safetensors format, and the record of a steer that it and every exported file carry."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from steeraudit.errors import InputError
from steeraudit.vectors.formats.containers import PRODUCER
from steeraudit.vectors.formats.contents import Contents, Export, Format, Source, Writer
from steeraudit.vectors.formats.values import MAX_LAYERS, as_floats, check_count, quoted
from steeraudit.vectors.steer import EVERYWHERE, Provenance, Site, Steer

# Readers ignore keys that they do not know, and so would add a vector that is to be ablated. Each file therefore
# has the lowest version whose readers would steer as it says.
VERSIONS = ADDING, WITH_OP, WITH_EVERYWHERE = "1", "1.1", "1.2"
T = TypeVar("T")


class _Placement(BaseModel):
    layers: list[int]
    dose: FiniteFloat
    positions: int | str
    site: Site
    op: str = "add"
    has_dose: bool = True
    has_positions: bool = False  # whether a bare direction's "answer" was chosen, and is not just the default

    @property
    def has_tokens(self) -> bool:
        return self.has_dose or self.has_positions or self.positions != "answer"


def record_of(steer: Steer) -> dict[str, str]:
    """All that is known of a steer but its vectors. Metadata can only be text, so the values are JSON."""
    version = WITH_EVERYWHERE if steer.site == EVERYWHERE else ADDING if steer.op == "add" else WITH_OP
    placement = _Placement(
        layers=list(steer.layers),
        dose=steer.alpha,
        positions=steer.at,
        site=steer.site,
        op=steer.op,
        has_dose=steer.has_dose,
        has_positions=steer.has_tokens and steer.at == "answer" and not steer.has_dose,
    )
    fields = dataclasses.asdict(steer.provenance) | placement.model_dump(exclude_defaults=True)
    return PRODUCER | {"format": version} | {name: json.dumps(value) for name, value in fields.items()}


def with_record(contents: Contents, record: Mapping[str, Any]) -> Contents:
    """What a file that we exported holds, with all that its format could not say filled in from our record."""
    provenance = _read_provenance(record) if "model" in record else contents.provenance
    dose = 1.0 if contents.alpha is None else contents.alpha  # a format with no dose has it multiplied in
    contents = dataclasses.replace(contents, alpha=dose, provenance=provenance, is_whole=True)
    if "layers" not in record:  # steeraudit 0.1 recorded no placement in other tools' formats
        return contents
    placement = _read_placement(record)
    if contents.rows is not None and len(contents.rows) == len(placement.layers):
        layers = dict(zip(placement.layers, contents.rows, strict=True))
        contents = dataclasses.replace(contents, layers=layers, rows=None, movable=len(layers) == 1)
    # A GGUF has zeros for the layers that it does not steer.
    steered = {layer: row for layer, row in contents.layers.items() if layer in placement.layers or row.any()}
    return dataclasses.replace(
        contents,
        layers=steered or contents.layers,
        at=placement.positions if contents.at is None else contents.at,
        has_tokens=placement.has_tokens,
        alpha=dose if placement.has_dose else None,
    )


def _read_provenance(record: Mapping[str, Any]) -> Provenance:
    return _parse(Provenance, [field.name for field in dataclasses.fields(Provenance)], record)


def _read_placement(record: Mapping[str, Any]) -> _Placement:
    placement = _parse(_Placement, list(_Placement.model_fields), record)
    if not all(0 <= layer <= MAX_LAYERS for layer in placement.layers):
        raise InputError("Its 'layers' field is damaged. Save the vector again.")
    return placement


def _parse(kind: type[T], names: list[str], record: Mapping[str, Any]) -> T:
    try:
        return TypeAdapter(kind).validate_python({name: json.loads(record[name]) for name in names if name in record})
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise InputError(f"Its {name!r} field is missing or damaged. Save the vector again.") from error
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError("Its metadata is damaged. Save the vector again.") from error


def _recognises(source: Source) -> bool:
    return isinstance(source.value, Steer) or source.is_ours


def _read(source: Source) -> Contents:
    if not _recognises(source):
        raise InputError("steeraudit did not write it. Leave out --vector-format, or name its tool.")
    steer = source.value if isinstance(source.value, Steer) else _stored_steer(source)
    return Contents(
        steer.vectors,
        is_whole=True,
        at=steer.at,
        has_tokens=steer.has_tokens or steer.has_dose,  # with a dose it is ready to be used, and so is tested as it is
        alpha=steer.alpha if steer.has_dose else None,
        site=steer.site,
        op=steer.op,
        provenance=steer.provenance,
    )


def _stored_steer(source: Source) -> Steer:
    version = source.metadata.get("format")
    if version not in VERSIONS:
        raise InputError(
            f"It is in vector format {quoted(version)}, and this steeraudit reads up to {VERSIONS[-1]}. "
            "If a newer steeraudit wrote it, upgrade."
        )
    placement = _read_placement(source.metadata)
    names = {layer: f"layer.{layer}" for layer in placement.layers}
    if set(names.values()) != set(source.value):
        raise InputError("Its tensors are not those of the layers that it lists. Save the vector again.")
    check_count(sum(tensor.size for tensor in source.value.values()))
    return Steer(
        {layer: as_floats(source.value[name]) for layer, name in names.items()},
        alpha=placement.dose if placement.has_dose else None,
        at=placement.positions if placement.has_tokens else None,
        site=placement.site,
        op=placement.op,
        provenance=_read_provenance(source.metadata),
    )


def _write(path: Path, export: Export) -> list[str]:
    from safetensors.numpy import save

    # safetensors writes an array's memory as it lies, so a transposed one must be copied into row order.
    tensors = {f"layer.{layer}": vector.copy(order="C") for layer, vector in export.steer.vectors.items()}
    content = save(tensors, dict(export.record))
    # safetensors orders the metadata anew each time. Sorted, the same steer is always the same file.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    path.write_bytes(content[:8] + header.encode().ljust(end - 8) + content[end:])
    return []


FORMAT = Format(
    "steeraudit",
    (".safetensors", ""),
    _recognises,
    _read,
    Writer((".safetensors",), _write, keeps=("dose", "heads", "op")),
)
