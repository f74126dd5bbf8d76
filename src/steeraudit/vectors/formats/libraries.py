"""Steering libraries' objects, and the dicts and JSON files that they are saved as. Each is known by its fields."""

from collections.abc import Mapping

from steeraudit.errors import InputError
from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.values import as_floats, by_layer, outputs_of_previous_blocks, quoted, text_or_none
from steeraudit.vectors.steer import Provenance


def _provenance(source: Source) -> Provenance:
    family = text_or_none(source.get("model_type"))
    return Provenance(model=family, model_type=family)


def _is_repeng(source: Source) -> bool:
    # As JSON these fields could as well be activation-steering's, whose layers are one off.
    return source.get("directions") is not None and not source.name.lower().endswith((".json", ".svec"))


def _read_repeng(source: Source) -> Contents:
    """repeng's `ControlVector`, and dialz's copy of it: added to layer k's output at every token."""
    layers = by_layer(source.get("directions"))
    note = "repeng steers only the layers that its ControlModel wraps. Give the same ones as --layer."
    return Contents(layers, at="all", provenance=_provenance(source), notes=(note,) if len(layers) > 1 else ())


def _is_activation_steering(source: Source) -> bool:
    marked = source.get("explained_variances") is not None or source.name.lower().endswith(".svec")
    return marked and source.get("directions") is not None


def _read_activation_steering(source: Source) -> Contents:
    """IBM's activation-steering: added to layer k's *input* at every token."""
    layers, notes = outputs_of_previous_blocks(by_layer(source.get("directions")))
    return Contents(layers, at="all", provenance=_provenance(source), notes=tuple(notes))


def _is_aisteer360(source: Source) -> bool:
    # Only the shape tells it from activation-steering's files: [1, hidden size], not [hidden size].
    directions = source.get("directions")
    if not isinstance(directions, Mapping) or not directions:
        return False
    return as_floats(next(iter(directions.values()))).ndim == 2


def _read_aisteer360(source: Source) -> Contents:
    """AISteer360's vectors, as its CAA control uses them: at one layer's output."""
    if source.get("num_heads") is not None:
        raise InputError(
            "It holds ITI directions for every head, and not which heads are steered. "
            "Build Steer({layer: [heads, head size]}, site='heads') with zeros for the other heads."
        )
    notes = (
        "Read as AISteer360's CAA control uses it. For CAST, give --vector-format activation-steering.",
        "AISteer360 by default starts one token later than --at response does: after the prompt's last token.",
    )
    layers = by_layer(source.get("directions"))
    return Contents(layers, choose_layer=True, at="response", provenance=_provenance(source), notes=notes)


def _read_latents(source: Source) -> Contents:
    """The latents library: added to layer k's output at every token."""
    layers, metadata = by_layer(source.get("layer_vectors")), source.get("metadata")
    model = text_or_none(metadata.get("model")) if isinstance(metadata, Mapping) else None
    note = "latents steers only its target_layers, by default the later ones. Give the same ones as --layer."
    return Contents(layers, at="all", provenance=Provenance(model=model), notes=(note,) if len(layers) > 1 else ())


def _read_steering_vectors(source: Source) -> Contents:
    """The steering-vectors library's `SteeringVector`: added to layer k's output at every token."""
    layer_type = source.get("layer_type")
    if layer_type is not None and not (isinstance(layer_type, str) and layer_type == "decoder_block"):
        raise InputError(
            f"Its layer_type is {quoted(layer_type)}, not a whole decoder layer. Audit it from Python with "
            "interventions={'mine': lambda model: vector.apply(model)}."
        )
    return Contents(by_layer(source.get("layer_activations")), at="all")


REPENG = Format("repeng", ("", ".pt", ".svec"), _is_repeng, _read_repeng)
ACTIVATION_STEERING = Format(
    "activation-steering", (".svec", ".pt", ""), _is_activation_steering, _read_activation_steering
)
AISTEER360 = Format("aisteer360", (".svec", ".pt", ""), _is_aisteer360, _read_aisteer360)
LATENTS = Format("latents", (".svec", ""), lambda source: source.get("layer_vectors") is not None, _read_latents)
STEERING_VECTORS = Format(
    "steering-vectors", ("", ".pt"), lambda source: source.get("layer_activations") is not None, _read_steering_vectors
)
