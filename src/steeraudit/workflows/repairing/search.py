"""Cheap candidates, then a fit from the best of them, all rated on validation pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steeraudit.core.command_settings import RepairSettings
from steeraudit.core.drift import alpha_for, typeable
from steeraudit.core.encoding import Encoding, cyclic_orders
from steeraudit.core.plan import Audited, Plan
from steeraudit.core.states import training_states
from steeraudit.core.steps import Step, together
from steeraudit.engine.requests import Tap
from steeraudit.lettered.calibration import state_norms
from steeraudit.lettered.ranking import best_of, rate
from steeraudit.lettered.readout import identifier_gradients
from steeraudit.lettered.scoring import trials_for
from steeraudit.lettered.verdict import DOMINANCE
from steeraudit.methods import token_mean
from steeraudit.summary.repair import Attempt, Likeness, SearchResult
from steeraudit.summary.sweep import Rated
from steeraudit.tasks import Pair
from steeraudit.vectors.building import cosine
from steeraudit.vectors.steer import Steer
from steeraudit.vectors.subspace import Subspace, principal_directions
from steeraudit.workflows.repairing.fitting import fit
from steeraudit.workflows.repairing.lessons import gather, varied_encodings

FITTED_DEPTHS = (0.375, 0.83)  # and every block between
TOKEN_MEAN_DEPTHS = (0.2, 0.375)
HEADROOM, ROUGHLY = 0.6, 0.2  # other text drifts more or less than the search's own, so aim below the budget
MOST_GROWTH = 4  # of a cheap candidate's own dose
DOSE_SHARES = (1, 0.8, 0.6)
CLEANING_PAIRS = 4


class Candidate(NamedTuple):
    name: str
    steer: Steer


@dataclass(frozen=True)
class Search:
    result: SearchResult
    steer: Steer | None


def search(plan: Plan, settings: RepairSettings, caa: Steer) -> Step[Search]:
    """For the plan's one contrast."""
    plan = replace(plan, wordings_per_pair=None, both_items=True)
    band, early = _layers(plan, settings)
    nothing = Steer(np.zeros(plan.shape.hidden_size), band[0], at=plan.at or "response")
    built = [Candidate("token-mean", steer) for steer in (yield from token_means(plan, early))]
    if plan.vector:
        built.append(Candidate("yours-cleaned", (yield from without_letter_push(plan, plan.vector.steer))))
    cheap = yield from _dosed(plan, built, settings, MOST_GROWTH)
    own = [each for each in cheap if each.name == "yours-cleaned"]
    lessons = yield from gather(plan, keep_from=min([band[0], *(each.steer.layers[0] for each in own)]))

    def fitted(name: str, start: Steer, distil: bool = False) -> Step[list[Candidate]]:
        shape = start.replace(vectors=dict.fromkeys({*band, *start.layers}, np.ones(start.size)))
        norms = yield from state_norms(replace(plan, audited=Audited(name, {plan.contrasts[0]: shape})))
        batches, steps = (lessons.asked, -(-settings.steps // 2)) if distil else (lessons.shifted, settings.steps)
        steer = yield from fit(start.replace(at=nothing.at), norms, batches, lessons, steps, settings.max_kl)
        return (yield from _dosed(plan, [Candidate(name, steer)], settings, 1))

    if lessons.asked:
        cheap += yield from fitted("distilled", nothing, distil=True)
    candidates = [Candidate("caa", caa), *cheap]
    first = yield from _rate(plan, candidates, settings, rounds=1)
    # A candidate on other tokens would be another steer on these.
    best = best_of(
        {name: row for name, row in first.items() if int(name) and cheap[int(name) - 1].steer.at == nothing.at}
    )
    start = candidates[int(best)] if best else None
    starts = [("optimised-yours", each.steer) for each in own]
    starts += [] if start in own else [("optimised", start.steer if start else nothing)]
    for name, steer in starts:
        for _, full in (yield from fitted(name, steer)):
            candidates += [Candidate(name, full.replace(alpha=typeable(full.alpha * share))) for share in DOSE_SHARES]
    rows = yield from _rate(plan, candidates, settings)
    baseline, *tried = attempts = [_attempt(each, rows[str(place)]) for place, each in enumerate(candidates)]
    result: SearchResult = {"caa": baseline, "tried": tried, "inverted_question": lessons.inverted_question}
    if not (place := int(best_of(rows) or 0)):
        return Search(result, None)
    result["winner"], winner = attempts[place], candidates[place].steer
    if plan.vector:
        result["from_vector"] = likeness(winner, plan.vector.steer)
    return Search(result, winner)


def states_for_controls(plan: Plan, settings: RepairSettings) -> Step[object]:
    """Those that will shape a fitted winner's controls. Beside CAA's extraction they cost almost nothing."""
    band, _ = _layers(plan, settings)
    return training_states(plan, [Tap(layer) for layer in band])


def likeness(winner: Steer, own: Steer) -> Likeness:
    """Layers are summed, since what each one adds stays in the residual stream."""
    found, given = (steer.alpha * np.sum(list(steer.vectors.values()), axis=0, dtype=float) for steer in (winner, own))
    return {"cosine": cosine(found, given), "distance": float(np.linalg.norm(found - given) / np.linalg.norm(given))}


def _layers(plan: Plan, settings: RepairSettings) -> tuple[list[int], list[int]]:
    """Those that a fit steers at once, and those that a token mean is tried at."""
    if given := sorted(set(map(int, settings.layer or ()))):
        return given, sorted({given[0], given[len(given) // 2]})
    first, last, *early = (
        max(1 if settings.for_tool else 0, plan.shape.layer_at(depth)) for depth in (*FITTED_DEPTHS, *TOKEN_MEAN_DEPTHS)
    )
    return list(range(first, last + 1)), sorted(set(early))


def _dosed(
    plan: Plan, candidates: Sequence[Candidate], settings: RepairSettings, growth: float
) -> Step[list[Candidate]]:
    """As unit vectors, at the dose that nearly uses the budget, and at most `growth` times their own."""

    def dosed(name: str, steer: Steer) -> Step[Candidate | None]:
        scale = np.sign(steer.alpha) / steer.norm
        dose = typeable(abs(steer.alpha) * steer.norm)
        unit = steer.replace(vectors={layer: vector * scale for layer, vector in steer.vectors.items()}, alpha=dose)
        alpha = yield from alpha_for(plan, unit, HEADROOM * settings.max_kl, close=ROUGHLY, most=growth * dose)
        return Candidate(name, unit.replace(alpha=alpha)) if alpha else None

    return list(filter(None, (yield from together(*(dosed(*each) for each in candidates if each.steer.norm)))))


def _rate(
    plan: Plan, candidates: Sequence[Candidate], settings: RepairSettings, rounds: int | None = None
) -> Step[dict[str, Rated]]:
    """By their places."""
    lineup = {str(place): {plan.contrasts[0]: steer} for place, (_, steer) in enumerate(candidates)}
    return rate(plan, lineup, partial(varied_encodings, plan), settings, DOMINANCE, rounds)


def _attempt(candidate: Candidate, row: Rated) -> Attempt:
    name, steer = candidate
    layers, norm = list(steer.layers), steer.norm * steer.alpha
    return {"candidate": name, "layers": layers, "at": str(steer.at), "norm": norm, **row}


def token_means(plan: Plan, layers: Sequence[int]) -> Step[list[Steer]]:
    """One for each layer."""
    [steer] = (yield from token_mean.fit(replace(plan, layers=tuple(layers)))).steers.values()
    return [steer.replace(vectors={layer: vector}, alpha=1) for layer, vector in steer.vectors.items()]


def without_letter_push(plan: Plan, steer: Steer) -> Step[Steer]:
    """At each layer, less its part along the letters' gradients. Their mean over mappings has no meaning in it."""

    def balanced(pair: Pair, turn: int) -> list[Encoding]:
        return list(map(Encoding.of, cyclic_orders(len(plan.prompter.option_names(pair.source)), turn)))

    trials = trials_for(plan, plan.splits.pairs("train")[:CLEANING_PAIRS], balanced)
    at = steer.at if len(steer.layers) == 1 else "answer"  # inside the prompt, each layer would cost a whole pass
    gradients = yield from together(*(identifier_gradients(plan, trials, layer, at) for layer in steer.layers))
    letters = min(len(trial.encoding.mapping) for trial in trials)
    pushes = [np.mean([rows[:letters] for rows in by_trial], axis=0) for by_trial in gradients]
    return steer.replace(
        vectors={
            layer: Subspace(principal_directions(push), {}).residual(vector)
            for (layer, vector), push in zip(steer.vectors.items(), pushes, strict=True)
        }
    )
