"""AISteer360's .svec files and objects, as its CAA control uses them: at one block's output."""

from collections.abc import Mapping

from steeraudit.errors import InputError
from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.values import as_floats, by_layer, text_or_none
from steeraudit.vectors.steer import Provenance

NOTES = (
    "Read as AISteer360's CAA control uses it. For CAST, give --vector-format activation-steering.",
    "AISteer360 by default starts one token later than --at response does: after the prompt's last token.",
)


def _recognises(source: Source) -> bool:
    # Only the shape tells it from activation-steering's files: [1, hidden size], not [hidden size].
    directions = source.get("directions")
    if not isinstance(directions, Mapping) or not directions:
        return False
    return as_floats(next(iter(directions.values()))).ndim == 2


def _read(source: Source) -> Contents:
    if source.get("num_heads") is not None:
        raise InputError(
            "It holds ITI directions for every head, and not which heads are steered. "
            "Build Steer({layer: [heads, head size]}, site='heads') with zeros for the other heads."
        )
    return Contents(
        by_layer(source.get("directions")),
        choose_layer=True,
        at="response",
        provenance=Provenance(model=text_or_none(source.get("model_type"))),
        notes=NOTES,
    )


FORMAT = Format("aisteer360", (".svec", ".pt", ""), _recognises, _read)
