"""The latents library's JSON files and objects: added to block k's output at every token."""

from collections.abc import Mapping

from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.values import by_layer, text_or_none
from steeraudit.vectors.steer import Provenance


def _read(source: Source) -> Contents:
    layers, metadata = by_layer(source.get("layer_vectors")), source.get("metadata")
    model = text_or_none(metadata.get("model")) if isinstance(metadata, Mapping) else None
    note = "latents steers only its target_layers, by default the later ones. Give the same ones as --layer."
    return Contents(layers, at="all", provenance=Provenance(model=model), notes=(note,) if len(layers) > 1 else ())


FORMAT = Format("latents", (".svec", ""), lambda source: source.get("layer_vectors") is not None, _read)
