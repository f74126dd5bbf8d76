"""`subspace`: the vector's projection on the directions that the readout is sensitive to, and the rest.

On up to 64 training prompts per contrast, take the gradient of each difference of two identifiers' logits, normalise
them, and take their SVD. The rank is the smallest of 2, 4, 8 and 16 that holds, on average, 90% of a gradient's
squared norm on up to 32 validation prompts per contrast, or else 16. The projection and the residual are then scored
on test pairs, beside ten random vectors with the training states' covariance, in that part's space and at its norm.

Ours: the rank never exceeds the number of directions that the gradients span. Retention has Fieller's interval, which
is exact for t intervals and approximate for bootstrap ones, and is left out where the whole vector's interval includes
0. Transfer is given on both scales, since the paper's table is captioned as probabilities but holds values that only
the log scale can reach. A supplied vector has no training pairs, so two thirds of its calibration groups give the
directions, and the rest the rank.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from steeraudit.choice.comprehension import comprehension_gate
from steeraudit.choice.gain_split import Remapped, by_mapping
from steeraudit.choice.localising import (
    add_ratios,
    identifier_gap,
    in_place_of_audited,
    js_shift,
    over_contrasts,
    profile,
    score_vectors,
    single_layer_vectors,
    steered_place,
)
from steeraudit.choice.readout import first_order_check, readout_basis, readout_pairs
from steeraudit.choice.score_table import Scale, ScoreTable
from steeraudit.choice.scoring import mirrored_sides, score_trials, trials_for
from steeraudit.core.controls import pair_states
from steeraudit.core.encoding import VOCABULARIES, Encoding, mappings
from steeraudit.core.plan import NamedArms, Plan, Results, Steers, Study, worded_for
from steeraudit.core.steps import Step, together
from steeraudit.data import Contrast
from steeraudit.engine.requests import Tap
from steeraudit.features.paper.summary import SubspaceResult
from steeraudit.vectors.building import control_seeds, scaled_to
from steeraudit.vectors.subspace import Subspace, covariance_draw

MOST_TEST_PAIRS = 128  # per contrast
CONTROLS = 10
WHOLE = "whole"
PARTS = {"projection": Subspace.projection, "residual": Subspace.residual}
SCALES: tuple[Scale, ...] = ("probability", "log")


def run(plan: Plan) -> Step[Results]:
    whole = single_layer_vectors(plan)
    layer, at = steered_place(plan)
    respelled = worded_for(plan, "factorial").with_first("test", MOST_TEST_PAIRS)
    # The basis comes first, so that a run without the pairs for it is refused before any other work.
    subspace, first_order, understood, *states = yield from together(
        readout_basis(plan, layer, at),
        first_order_check(plan, whole),
        understood_mappings(respelled),
        *(pair_states(plan, readout_pairs(plan, "train", c), [Tap(layer)]) for c in whole),
    )
    arms = {WHOLE: plan.audited.steers, **split_vectors(plan, subspace, whole)}
    controls = covariance_controls(plan, subspace, arms, dict(zip(whole, states, strict=True)))
    remapped, transferred = yield from together(
        score_vectors(plan, arms | controls["projection"] | controls["residual"], "subspace", MOST_TEST_PAIRS),
        transfer(respelled, understood, {name: arms[name] for name in (WHOLE, *PARTS)}),
    )
    others = remapped.others

    def describe(name: str) -> Results:
        energy = {c: (steer.norm / arms[WHOLE][c].norm) ** 2 for c, steer in arms[name].items()}
        return profile(remapped, name, controls.get(name, ())) | {
            "energy": over_contrasts(energy),
            "less_whole": None if name == WHOLE else identifier_gap(others, name, WHOLE).but(kind="level"),
        }

    control_means = {part: mean_of_controls(remapped, list(names)) for part, names in controls.items()}
    projected = others.effect("identifier", "projection", scale="probability")
    return {
        "layer": layer,
        "rank": subspace.rank,
        "captured": {str(rank): share for rank, share in subspace.captured.items()},
        "captured_at_rank": subspace.captured.get(subspace.rank),
        "parts": {name: describe(name) for name in arms},
        "controls": control_means,
        "differences": {
            "projection - residual": identifier_gap(others, "projection", "residual"),
            "projection - control": projected - control_means["projection"]["identifier"],
            "whole - residual": identifier_gap(others, WHOLE, "residual"),
        },
        "first_order": first_order,
    } | transferred


def split_vectors(plan: Plan, subspace: Subspace, whole: Mapping[Contrast, np.ndarray]) -> dict[str, Steers]:
    """Each part as it is, at the whole vector's norm, and for a subspace of rank 2."""
    parts = {}
    for name, part_of in PARTS.items():
        pieces = parts[name] = {contrast: part_of(subspace, vector) for contrast, vector in whole.items()}
        parts[f"{name}_matched"] = {c: scaled_to(pieces[c], float(np.linalg.norm(whole[c]))) for c in whole}
        parts[f"{name}_rank_2"] = {c: part_of(subspace.leading(2), vector) for c, vector in whole.items()}
    return {name: in_place_of_audited(plan, vectors) for name, vectors in parts.items()}


def covariance_controls(
    plan: Plan, subspace: Subspace, parts: Mapping[str, Steers], states: Mapping[Contrast, np.ndarray]
) -> dict[str, dict[str, Steers]]:
    """By part: random vectors shaped like the training states, in that part's space and at its norm."""
    controls: dict[str, dict[str, Steers]] = {name: {} for name in PARTS}
    for seed in control_seeds(CONTROLS):
        draws = {c: covariance_draw(sides.reshape(-1, sides.shape[-1]), seed) for c, sides in states.items()}
        for name, part_of in PARTS.items():
            vectors = {c: scaled_to(part_of(subspace, draw), parts[name][c].norm) for c, draw in draws.items()}
            controls[name][f"random-{name}-{seed}"] = in_place_of_audited(plan, vectors)
    return controls


def mean_of_controls(remapped: Remapped, names: Sequence[str]) -> Results:
    others = remapped.others
    each = {
        effect: [others.effect(effect, name, scale="probability") for name in names]
        for effect in ("meaning", "identifier")
    } | {"js_shift": [js_shift(others, name) for name in names]}
    return {
        measured: samples[0].but(values=np.mean([sample.values for sample in samples], axis=0), kind="level")
        for measured, samples in each.items()
    }


def understood_mappings(plan: Plan) -> Step[dict[Encoding, bool]]:
    """Each other mapping in each vocabulary, and whether the unsteered model understands it in all of them."""
    extraction = plan.require_extraction()
    others = [mapping for mapping in mappings(len(extraction.mapping)) if mapping != extraction.mapping]
    spellings = [[Encoding.of(mapping, vocabulary) for vocabulary in VOCABULARIES] for mapping in others]
    passed = yield from comprehension_gate(plan, [encoding for spelled in spellings for encoding in spelled])
    return {encoding: all(map(passed.__getitem__, spelled)) for spelled in spellings for encoding in spelled}


def transfer(plan: Plan, understood: Mapping[Encoding, bool], arms: NamedArms) -> Step[Results]:
    """Score the vector's frozen parts under identifiers other than A, B and C."""
    encodings = [encoding for encoding, passes in understood.items() if passes or plan.settings.encodings == "all"]
    results: Results = {}
    if not any(understood.values()):
        results["not_run"] = {"transfer": "no other mapping passes the comprehension gate in every vocabulary"}
    if not encodings:
        return results
    trials = trials_for(plan, plan.splits.pairs("test"), lambda *_: encodings, mirrored_sides(plan))
    scored = yield from score_trials(plan, trials, arms, keep_as="subspace-transfer")

    def describe(part: ScoreTable, scale: Scale) -> Results:
        rows = {name: {"identifier": part.effect("identifier", name, scale=scale)} for name in arms}
        for name in PARTS:
            rows[name]["less_whole"] = identifier_gap(part, name, WHOLE, scale).but(kind="level")
        return {"parts": rows, "projection - residual": identifier_gap(part, "projection", "residual", scale)}

    def by_vocabulary(counted: ScoreTable) -> Results:
        tables = counted.grouped(lambda trial: trial.encoding.vocabulary)
        scaled: Results = {scale: {name: describe(part, scale) for name, part in tables.items()} for scale in SCALES}
        return {"mappings": list(by_mapping(tables["letters"])), **scaled}

    if any(understood.values()):
        results["transfer"] = by_vocabulary(scored.where(lambda trial: understood[trial.encoding]))
    if len(encodings) == len(understood):
        results["transfer_ungated"] = by_vocabulary(scored)
    return results


def conclude(study: SubspaceResult) -> list[str]:
    for transferred, scale in product((study.get("transfer", {}), study.get("transfer_ungated", {})), SCALES):
        for vocabulary in transferred.get(scale, {}).values():
            add_ratios(vocabulary["parts"], WHOLE, "retention")
    if add_ratios(study.get("parts", {}), WHOLE, "retention"):
        return []
    return ["subspace gives no retention, since the whole vector's letter effect may be 0."]


STUDY = Study(
    run, conclude, options=("encodings", "comprehension", "probability"), reads_one_token=True, result=SubspaceResult
)
