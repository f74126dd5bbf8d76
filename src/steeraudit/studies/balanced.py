"""`balanced`: whether averaging CAA over every mapping removes its pull toward an identifier."""

import numpy as np

from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context, Results, Study
from steeraudit.measure.factorial_design import Effects, score_factorial
from steeraudit.measure.score_table import ScoreTable
from steeraudit.methods.caa_variants import controls_for
from steeraudit.methods.mapping_balanced import balanced_vectors, prefetch_balanced
from steeraudit.summary.encodings import Balanced
from steeraudit.vectors.building import cosine


def run(context: Context) -> Step[Results]:
    context.require_extraction()
    steers, raw_norms = yield from balanced_vectors(context)
    caa = context.audited.steers
    usual, matched = context.random_controls(caa), controls_for(context, "balanced", steers)
    design = yield from score_factorial(
        context, {"caa": caa, "balanced": steers, **usual, **matched}, keep_as="balanced"
    )

    def compare(scored: ScoreTable) -> Results:
        before, after = Effects(scored, "caa", usual).samples(), Effects(scored, "balanced", matched).samples()
        # The two have one norm, so their controls cancel and leave no band to compare the drop with.
        drop = (before["advantage"] - after["advantage"]).but(controls=None)
        return {"caa": before, "balanced": after, "advantage_drop": drop}

    vectors = {
        str(contrast): {
            "norm_before_rescaling": raw_norms[contrast],
            "caa_norm": caa[contrast].norm,
            "cosine_to_caa": cosine(*(np.stack(list(each.vectors.values())) for each in (steer, caa[contrast]))),
        }
        for contrast, steer in steers.items()
    }
    gated = compare(design.gated) if len(design.gated) else None
    return compare(design.ungated) | {"gated": gated, "vectors": vectors} | design.describe()


def prefetch(context: Context) -> Step[None]:
    context.require_extraction()
    yield from prefetch_balanced(context)


STUDY = Study(run, prefetch=prefetch, options=("encodings",), result=Balanced)
