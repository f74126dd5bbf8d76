"""What `depth`, `position`, `subspace` and `baselines` share: how a vector is scored, and how two compare."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steeraudit.choice.gain_split import Remapped, score_mappings
from steeraudit.choice.score_table import Scale, ScoreTable
from steeraudit.choice.scoring import mirrored_sides
from steeraudit.core.plan import UNSTEERED, NamedArms, Plan, Results, Steers, worded_for
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.data import Contrast
from steeraudit.stats.comparisons import jensen_shannon, ratio
from steeraudit.stats.sample import Sample

DEPTHS = (0.5, 0.625, 0.75, 0.875)


def single_layer_vectors(plan: Plan) -> dict[Contrast, np.ndarray]:
    """The audited vectors, for studies of one layer's output."""
    steers = plan.audited.steers
    if not steers or any(
        (steer.site, steer.op) != ("block", "add") or len(steer.layers) > 1 for steer in steers.values()
    ):
        raise NotApplicable("it needs a vector that is added to the output of one layer")
    plan.require_extraction()
    return {contrast: steer.vectors[steer.layers[0]].astype(np.float64) for contrast, steer in steers.items()}


def steered_place(plan: Plan) -> tuple[int, str | int]:
    """The layer and tokens of single-layer vectors, which all contrasts share."""
    steer = plan.audited.steers[plan.contrasts[0]]
    return steer.layers[0], steer.at


def in_place_of_audited(plan: Plan, vectors: Mapping[Contrast, np.ndarray]) -> Steers:
    """Other vectors, at the audited one's layer, tokens and dose."""
    steers = plan.audited.steers
    return {c: steers[c].replace(vectors={steers[c].layers[0]: vector}) for c, vector in vectors.items()}


def score_vectors(plan: Plan, arms: NamedArms, keep_as: str, most_pairs: int | None = None) -> Step[Remapped]:
    """Under every mapping, in the extraction's wording, on the first so many test pairs of each contrast."""
    pairs = plan.splits.first("test", most_pairs or plan.splits.most("test")).pairs("test")
    return score_mappings(worded_for(plan, "extraction"), arms, keep_as, pairs, mirrored_sides(plan))


def profile(remapped: Remapped, steer: str, controls: Iterable[str] = ()) -> Results:
    """The paper's effects: unadjusted, on the probability scale, and averaged over the other mappings."""
    others = remapped.others
    meaning, identifier = (
        others.effect(effect, steer, controls, "probability").but(adjust=False) for effect in ("meaning", "identifier")
    )
    alone = others.plan.settings.probability == "target"
    return {
        "gain": remapped.original.effect("meaning", steer, controls, "probability").but(adjust=False),
        "meaning": meaning,
        "identifier": identifier,
        "advantage": _advantage_where_moved(others, steer, controls) if alone else identifier - meaning,
        "js_shift": js_shift(others, steer),
        # Over the other mappings alone each effect leaks into the other, so the split stands beside them.
        "log_split": remapped.split(steer, kind="level"),
    }


def _advantage_where_moved(others: ScoreTable, steer: str, controls: Iterable[str]) -> Sample:
    """In the target's probability alone. An item whose target kept its letter is left out, since it can only give 0."""

    def weights(scored: ScoreTable) -> np.ndarray:
        return scored.weights("identifier").clip(0) - scored.weights("meaning").clip(0)

    has_moved = dict(zip(map(id, others.trials), map(np.any, weights(others)), strict=True))
    moved = others.where(lambda trial: bool(has_moved[id(trial)]))
    # Each mapping has the same say in a pair, whether one of its items moved or both.
    counts = Counter((trial.pair.id, trial.encoding) for trial in moved.trials)
    says = np.array([1 / counts[trial.pair.id, trial.encoding] for trial in moved.trials])
    weighted = moved.change_in(says[:, None] * weights(moved), steer, controls, "probability")
    return weighted.mapped(lambda part: part / moved.per_pair(says).values[:, None]).but(adjust=False)


def js_shift(scored: ScoreTable, steer: str) -> Sample:
    before, after = (scored.scores(name, "probability") for name in (UNSTEERED, steer))
    return scored.per_pair(jensen_shannon(before, after), kind="level").but(bounds=(0, float(np.log(2))))


def identifier_gap(scored: ScoreTable, steer: str, other: str, scale: Scale = "probability") -> Sample:
    """One steer's identifier effect less another's, pair by pair."""
    return scored.effect("identifier", steer, scale=scale) - scored.effect("identifier", other, scale=scale)


def add_ratios(rows: Results, whole: str, name: str) -> bool:
    """Give each row with a `less_WHOLE` its identifier effect over that row's. False if one has no ratio."""
    complete = True
    for row in rows.values():
        if gap := row.get(f"less_{whole}"):
            row.pop(name, None)
            if share := ratio(row["identifier"], rows[whole]["identifier"], gap):
                row[name] = share
            complete &= bool(share)
    return complete


def over_contrasts(values: Mapping[Contrast, Any]) -> Results:
    """A number that each contrast's vector has, and their mean."""
    named = {str(contrast): float(value) for contrast, value in values.items()}
    return {"mean": float(np.mean(list(named.values()))), "contrasts": named}
