"""IBM activation-steering's .svec files and objects: added to block k's *input* at every token."""

from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.values import by_layer, outputs_of_previous_blocks, text_or_none
from steeraudit.vectors.steer import Provenance


def _recognises(source: Source) -> bool:
    marked = source.get("explained_variances") is not None or source.name.lower().endswith(".svec")
    return marked and source.get("directions") is not None


def _read(source: Source) -> Contents:
    layers, notes = outputs_of_previous_blocks(by_layer(source.get("directions")))
    provenance = Provenance(model=text_or_none(source.get("model_type")))
    return Contents(layers, at="all", provenance=provenance, notes=tuple(notes))


FORMAT = Format("activation-steering", (".svec", ".pt", ""), _recognises, _read)
