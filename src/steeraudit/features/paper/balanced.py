"""`balanced`: whether averaging CAA over every mapping removes its pull toward an identifier.

No label keeps a letter, so what the letters contribute should cancel. The mean vector is scaled to CAA's norm, and
goes through the factorial beside CAA at the same layer, dose and tokens. The paper reports the gated effects. It needs
a CAA vector that the run builds, on one set of labels.

Ours: the ungated effects and the cosine; above three labels each training pair gives K cyclic mappings; a vector on
several layers is scaled layer by layer.
"""

import numpy as np

from steeraudit.choice.gain_split import maps_in_full
from steeraudit.choice.score_table import ScoreTable
from steeraudit.core.controls import training_states
from steeraudit.core.encoding import Encoding, mappings
from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.steps import Step, together
from steeraudit.data import Contrast
from steeraudit.engine.requests import Tap
from steeraudit.features.paper.caa_variants import balanced_vectors, controls_for, prefetch_balanced
from steeraudit.features.paper.factorial import FactorialSamples, score_factorial
from steeraudit.features.paper.summary import Balanced
from steeraudit.methods.directions import default_layers
from steeraudit.vectors.building import cosine, mean_difference


def run(plan: Plan) -> Step[Results]:
    plan.require_extraction()
    steers, raw_norms = yield from balanced_vectors(plan)
    caa, own_norms = plan.audited.steers, (yield from mean_norms(plan))
    usual, matched = plan.random_controls(caa), controls_for(plan, "balanced", steers)
    design = yield from score_factorial(plan, {"caa": caa, "balanced": steers, **usual, **matched}, keep_as="balanced")

    def compare(scored: ScoreTable) -> Results:
        before, after = (
            FactorialSamples(scored, "caa", usual).samples(),
            FactorialSamples(scored, "balanced", matched).samples(),
        )
        # The two have one norm, so their controls cancel and leave no null interval to compare the drop with.
        drop = (before["advantage"] - after["advantage"]).but(controls=None)
        return {"caa": before, "balanced": after, "advantage_drop": drop}

    vectors = {
        str(contrast): {
            "norm_before_rescaling": raw_norms[contrast],
            "norm_retention": raw_norms[contrast] / own_norms[contrast] if own_norms else None,
            "caa_norm": caa[contrast].norm,
            "cosine_to_caa": cosine(*(np.stack(list(each.vectors.values())) for each in (steer, caa[contrast]))),
        }
        for contrast, steer in steers.items()
    }
    gated = compare(design.gated) if len(design.gated) else None
    return compare(design.ungated) | {"gated": gated, "vectors": vectors} | design.describe()


def mean_norms(plan: Plan) -> Step[dict[Contrast, float]]:
    """The mean norm of the mappings' own vectors. Nothing where the mappings rotate, and so have none."""
    if not maps_in_full(plan):
        return {}
    taps, every = [Tap(layer) for layer in default_layers(plan)], mappings(len(plan.dataset.labels))
    states = yield from together(*(training_states(plan, taps, encoding=Encoding.of(each)) for each in every))
    return {c: float(np.mean([np.linalg.norm(mean_difference(*each[c])) for each in states])) for c in states[0]}


def prefetch(plan: Plan) -> Step[None]:
    plan.require_extraction()
    yield from prefetch_balanced(plan)


STUDY = Study(run, prefetch=prefetch, options=("encodings", "comprehension"), result=Balanced)
