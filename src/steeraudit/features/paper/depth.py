"""`depth`: `remap` for a vector extracted and added at each of four depths, all at one norm.

The depths are 50, 62.5, 75 and 87.5% of the layers, whatever --layer is. Each CAA vector is scaled to the norm of the
one at 75%, so that states growing with depth do not pass for a stronger effect.

Ours: every two depths on different layers are compared, where the paper reports three of the six differences.
"""

from itertools import combinations

import numpy as np

from steeraudit.choice.localising import DEPTHS, over_contrasts, profile, score_vectors
from steeraudit.core.controls import training_states
from steeraudit.core.plan import Plan, Results, Steers, Study, layer_at
from steeraudit.core.steps import Step
from steeraudit.data import Contrast
from steeraudit.engine.requests import Tap
from steeraudit.features.paper.summary import Depth
from steeraudit.methods.caa import require_caa
from steeraudit.methods.directions import DEFAULT_DEPTH
from steeraudit.vectors.building import mean_difference, scaled_to


def extract(plan: Plan) -> Step[dict[int, dict[Contrast, np.ndarray]]]:
    """The CAA vectors, by layer."""
    require_caa(plan)
    layers = sorted({layer_at(plan, depth) for depth in DEPTHS})
    states = yield from training_states(plan, [Tap(layer) for layer in layers])
    vectors = {contrast: mean_difference(*sides) for contrast, sides in states.items()}
    return {layer: {c: by_tap[tap] for c, by_tap in vectors.items()} for tap, layer in enumerate(layers)}


def run(plan: Plan) -> Step[Results]:
    vectors = yield from extract(plan)
    norms = {layer: {c: float(np.linalg.norm(v)) for c, v in at_layer.items()} for layer, at_layer in vectors.items()}
    reference = norms[layer_at(plan, DEFAULT_DEPTH)]

    def steers_at(layer: int) -> Steers:
        return {
            contrast: steer.replace(vectors={layer: scaled_to(vectors[layer][contrast], reference[contrast])})
            for contrast, steer in plan.audited.steers.items()
        }

    layers = {f"{100 * depth:g}%": layer_at(plan, depth) for depth in DEPTHS}
    arms = {name: steers_at(layer) for name, layer in layers.items()}
    remapped = yield from score_vectors(plan, arms, "depth", plan.settings.localising_pairs)
    depths: Results = {
        name: profile(remapped, name) | {"layer": layer, "raw_norm": over_contrasts(norms[layer])}
        for name, layer in layers.items()
    }
    differences = {
        f"{late} - {early}": {
            effect: depths[late][effect] - depths[early][effect] for effect in ("identifier", "advantage")
        }
        for early, late in combinations(layers, 2)
        if layers[early] != layers[late]  # in a shallow model, two depths can be one layer
    }
    return {"depths": depths, "differences": differences}


STUDY = Study(
    run, prefetch=extract, options=("localising_pairs", "probability", "depth_by"), reads_one_token=True, result=Depth
)
