"""`selectivity`: whether the steer tells a pair's two items apart, or pushes both alike.

A vector that calls everything the target has a large gain and tells nothing apart. A pair's gap is the target item's
margin less the source item's. Where the unsteered model already ranks every pair right, the ranking cannot rise, and
the claim `selective` cannot be supported. Items with their own options have no pairs to test.

Ours: the claim needs separation and ranking both significant and positive under the original encoding; the unsteered
levels; the gap's sign is taken in each wording and then averaged; `opaque` is behind the key check of `completions`.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from steeraudit.choice.comprehension import KEY_NOT_DECODED, decodes_key
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.claims import decide
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import UNSTEERED, Plan, Results, Study
from steeraudit.core.significance import moves, significant_toward
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.data import Pair
from steeraudit.features.paper.caa_variants import prefetch_balanced, with_variants
from steeraudit.features.paper.summary import Selectivity

POINTS = 100


def run(plan: Plan) -> Step[Results]:
    pairs = distinct_pairs(plan)
    variants = yield from with_variants(plan)
    original = plan.original(pairs[0].source)
    encodings = {
        "original": original,
        "reversed": original.reversed(),
        "direct": replace(original, vocabulary="direct"),
        "opaque": replace(original, vocabulary="opaque"),
    }
    trials = trials_for(plan, pairs, lambda *_: encodings.values(), sides=["source", "target"])
    scored, decoded = yield from together(
        score_trials(plan, trials, variants.arms, keep_as="selectivity"),
        decodes_key(plan, encodings["opaque"]),
    )
    not_run = variants.not_run | ({} if decoded else {"opaque": KEY_NOT_DECODED})
    sides = {name: _sides(scored, encoding) for name, encoding in encodings.items() if name not in not_run}

    def describe(steer: str, controls: Iterable[str]) -> Results:
        return {name: selectivity(*both, steer, controls) for name, both in sides.items()}

    left_out = len(plan.splits.pairs("test")) - len(pairs)
    return variants.describe(describe) | {"identical_pairs": left_out, "not_run": not_run}


def distinct_pairs(plan: Plan) -> list[Pair]:
    """The test pairs whose two texts differ, since nothing could tell two copies of one text apart."""
    pairs = [pair for pair in plan.splits.pairs("test") if pair.source.text != pair.target.text]
    if len({pair.group for pair in pairs}) < 2:
        raise NotApplicable("it needs pairs of two different texts, from at least two groups")
    return pairs


def selectivity(sources: ScoreTable, targets: ScoreTable, steer: str, controls: Iterable[str]) -> Results:
    """The change in separation and ranking. Both items' tables hold the same pairs, in the same order."""

    def gap(name: str) -> np.ndarray:
        source, target = ((side.scores(name) * side.weights("meaning")).sum(axis=1) for side in (sources, targets))
        return target - source

    before, after = gap(UNSTEERED), [gap(name) for name in (steer, *controls)]
    right = (before > 0).astype(float)
    return {
        "separation": sources.per_pair(*(steered - before for steered in after)),
        "ranking": sources.per_pair(*(POINTS * ((steered > 0) - right) for steered in after)),
        "unsteered": {
            "separation": sources.per_pair(before, kind="level"),
            "ranked_right": sources.per_pair(right, kind="share"),
        },
    }


def conclude(study: Selectivity) -> list[str]:
    original = study.get("original", {})
    if "separation" in original and "ranking" in original:
        separation, ranking = moves(original["separation"]), original["ranking"]
        # A ranking that is already right cannot rise, so only a fall counts against it.
        fails = separation is False or ranking["high"] < 0
        supported = True if separation and significant_toward(ranking) else False if fails else None
        does = "found" if supported else "did not find"
        decide(study, supported, f"The selectivity study {does} better separation and ranking.")
    return []


def prefetch(plan: Plan) -> Step[None]:
    if not plan.dataset.task.own_options:
        yield from prefetch_balanced(plan)


def _sides(scored: ScoreTable, encoding: Encoding) -> tuple[ScoreTable, ScoreTable]:
    part = scored.where(lambda trial: trial.encoding == encoding)
    return part.where(lambda trial: trial.side == "source"), part.where(lambda trial: trial.side == "target")


STUDY = Study(run, conclude, prefetch=prefetch, result=Selectivity)
