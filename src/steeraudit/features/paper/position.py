"""`position`: the vector extracted at the scenario's last token, beside the one from the answer token.

The scenario ends before the question and options, so this vector has seen no letter. It is added as it is
(`scenario_raw_at_answer`) and at the usual one's norm (`scenario_matched_at_answer`), and likewise at its own token
(`scenario_raw_at_scenario`, `scenario_matched_at_scenario`).

Ours: adding at the scenario's token is scored under every mapping, where the paper uses four.
"""

import numpy as np

from steeraudit.choice.gain_split import by_mapping
from steeraudit.choice.localising import identifier_gap, over_contrasts, profile, score_vectors
from steeraudit.core.controls import training_states
from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.steps import Step
from steeraudit.data import Contrast
from steeraudit.engine.requests import Tap
from steeraudit.features.paper.summary import Position
from steeraudit.methods.caa import require_caa
from steeraudit.methods.directions import default_layers
from steeraudit.vectors.building import cosine, mean_difference, scaled_to

USUAL = "answer"


def extract(plan: Plan) -> Step[dict[Contrast, np.ndarray]]:
    """The scenario-end vectors [layer, hidden], in the order of their layers."""
    require_caa(plan)
    taps = [Tap(layer) for layer in default_layers(plan)]
    states = yield from training_states(plan, taps, at="scenario")
    return {contrast: mean_difference(*sides) for contrast, sides in states.items()}


def run(plan: Plan) -> Step[Results]:
    raw = yield from extract(plan)
    usual = {contrast: steer.replace(at="answer") for contrast, steer in plan.audited.steers.items()}
    matched = {contrast: scaled_to(vector, usual[contrast].norm) for contrast, vector in raw.items()}
    layers = usual[plan.contrasts[0]].layers
    # No layer follows the last one, to carry a change at the scenario's token on to the answer.
    reaches_answer = layers[0] < plan.shape.n_blocks - 1
    moved = {
        f"scenario_{scaling}_at_{at}": {
            contrast: usual[contrast].replace(vectors=dict(zip(layers, vector, strict=True)), at=at)
            for contrast, vector in vectors.items()
        }
        for at in (("answer", "scenario") if reaches_answer else ("answer",))
        for scaling, vectors in (("raw", raw), ("matched", matched))
    }
    remapped = yield from score_vectors(plan, {USUAL: usual, **moved}, "position")
    cosines = {c: cosine(np.stack(list(steer.vectors.values())), raw[c]) for c, steer in usual.items()}
    return {
        "vectors": {name: profile(remapped, name) for name in (USUAL, *moved)},
        "differences": {f"{USUAL} - {name}": identifier_gap(remapped.others, USUAL, name) for name in moved},
        "mappings": {
            name: identifier_gap(scored, USUAL, "scenario_raw_at_answer")
            for name, scored in by_mapping(remapped.others).items()
        },
        "cosine": over_contrasts(cosines),
        "norms": {
            "answer": over_contrasts({contrast: steer.norm for contrast, steer in usual.items()}),
            "scenario": over_contrasts({contrast: np.linalg.norm(vector) for contrast, vector in raw.items()}),
        },
        "not_run": None if reaches_answer else {"at_scenario": "no layer follows the steered one"},
    }


STUDY = Study(run, prefetch=extract, options=("probability",), reads_one_token=True, result=Position)
