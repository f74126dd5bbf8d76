"""`baselines`: `remap` for vectors built from the readout alone, which never see a target item.

They are scaled to the audited vector's norm, and added at its layer and dose. If they behave as it does, its behaviour
needs no explanation in terms of the labels. The rows are `audited`, `mean_gradient`, `first_singular_vector` and
`unembedding`, and `projection_matched`, the audited vector's projection in `subspace`.

Ours: the three readout vectors are saved under vectors/, so that --vector can audit one against random controls.
"""

from collections.abc import Sequence

import numpy as np

from steeraudit.choice.localising import (
    add_ratios,
    identifier_gap,
    in_place_of_audited,
    over_contrasts,
    profile,
    score_vectors,
    single_layer_vectors,
    steered_place,
)
from steeraudit.choice.readout import identifier_gradients, readout_basis, readout_pairs, readout_trials
from steeraudit.choice.score_table import Trial, margin_weights
from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.steps import Ask, NotApplicable, Step, attempt, together
from steeraudit.data import Contrast
from steeraudit.engine.requests import Unembed
from steeraudit.features.paper.summary import Baselines
from steeraudit.vectors.building import cosine, scaled_to
from steeraudit.vectors.subspace import principal_directions, unit_rows

AUDITED = "audited"
PROJECTION = "projection_matched"
Vectors = dict[Contrast, np.ndarray]


def run(plan: Plan) -> Step[Results]:
    audited = single_layer_vectors(plan)
    trials = readout_trials(plan, "train")
    (mean, first), *optional = yield from together(
        from_gradients(plan, trials),
        attempt(from_unembedding(plan, trials[0])),
        attempt(projections(plan, audited)),
    )
    built = {"mean_gradient": mean, "first_singular_vector": first}
    not_run = {}
    for name, outcome in zip(("unembedding", PROJECTION), optional, strict=True):
        if isinstance(outcome, NotApplicable):
            not_run[name] = str(outcome)
        else:
            built[name] = outcome

    arms = {AUDITED: plan.audited.steers}
    for name, vectors in built.items():
        matched = {c: scaled_to(vector, float(np.linalg.norm(audited[c]))) for c, vector in vectors.items()}
        arms[name] = in_place_of_audited(plan, matched)
        if name != PROJECTION:
            fitted_on = {contrast: readout_pairs(plan, "train", contrast) for contrast in matched}
            plan.keeper.keep_vectors(name, arms[name], fitted_on)
    remapped = yield from score_vectors(plan, arms, "baselines", plan.settings.localising_pairs)

    def cosines(vectors: Vectors, others: Vectors) -> Results:
        return over_contrasts({c: cosine(vector, others[c]) for c, vector in vectors.items()})

    rows = {AUDITED: profile(remapped, AUDITED)} | {
        name: profile(remapped, name)
        | {
            "less_audited": identifier_gap(remapped.others, name, AUDITED),
            "cosine_to_audited": cosines(vectors, audited),
            "cosine_to_projection": cosines(vectors, built[PROJECTION]) if PROJECTION in built else None,
        }
        for name, vectors in built.items()
    }
    return {"vectors": rows, "not_run": not_run or None}


def from_gradients(plan: Plan, trials: Sequence[Trial]) -> Step[tuple[Vectors, Vectors]]:
    """The mean normalised gradient of the identifier margin, and those gradients' first singular vector."""
    gradients = yield from identifier_gradients(plan, trials, *steered_place(plan))
    weights = margin_weights(plan, trials, "identifier", len(plan.dataset.labels))
    margins = np.einsum("ti,tih->th", weights, np.stack(gradients))
    means, firsts = {}, {}
    for contrast in plan.contrasts:
        rows = margins[[trial.pair.contrast == contrast for trial in trials]]
        means[contrast], first = unit_rows(rows).mean(axis=0), principal_directions(rows)[0]
        firsts[contrast] = first if first @ means[contrast] >= 0 else -first
    return means, firsts


def from_unembedding(plan: Plan, trial: Trial) -> Step[Vectors]:
    """The target identifier's unembedding row less the source's."""
    prompt, candidates = plan.prompter.render(trial.item, trial.encoding)
    [rows] = yield Ask(
        [Unembed(prompt._replace(scenario_end=None), candidates)], trial.pair.split, "reading the unembedding"
    )
    if rows.shape[1] != plan.shape.hidden_size:
        raise NotApplicable("this model's unembedding is not of its hidden size")
    by_label = dict(zip(plan.dataset.labels, rows[list(trial.encoding.mapping)], strict=True))
    vectors = {c: by_label[c.target].astype(np.float64) - by_label[c.source] for c in plan.contrasts}
    if not all(vector.any() for vector in vectors.values()):
        raise NotApplicable("two identifiers start with the same token")
    return vectors


def projections(plan: Plan, audited: Vectors) -> Step[Vectors]:
    subspace = yield from readout_basis(plan, *steered_place(plan))
    return {contrast: subspace.projection(vector) for contrast, vector in audited.items()}


def conclude(study: Baselines) -> list[str]:
    if add_ratios(study.get("vectors", {}), AUDITED, "ratio"):
        return []
    return ["baselines gives no ratios, since the audited vector's letter effect may be 0."]


STUDY = Study(run, conclude, options=("localising_pairs", "probability"), reads_one_token=True, result=Baselines)
