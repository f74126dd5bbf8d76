"""Fitting a vector, and choosing it and its dose on validation pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from steeraudit.choice import yes_no
from steeraudit.choice.calibration import state_norms
from steeraudit.choice.ranking import best_of, rate
from steeraudit.choice.readout import identifier_gradients
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.choice.verdict import DOMINANCE
from steeraudit.choice.yes_no import yes_no_trials
from steeraudit.core.controls import training_states
from steeraudit.core.encoding import Encoding, cyclic_orders
from steeraudit.core.kl import alpha_for, typeable
from steeraudit.core.plan import Audited, Plan, named_layers
from steeraudit.core.steps import Step, together
from steeraudit.data import Pair
from steeraudit.engine.requests import Tap
from steeraudit.features.repair.fitting import fit, gather, varied_encodings
from steeraudit.features.repair.settings import RepairSettings
from steeraudit.features.repair.summary import Attempt, Likeness, SearchResult
from steeraudit.summary.sweep import Rated
from steeraudit.vectors.building import cosine
from steeraudit.vectors.steer import Steer
from steeraudit.vectors.subspace import Subspace, principal_directions

FITTED_DEPTHS = (0.375, 0.83)  # and every layer between
HEADROOM, ROUGHLY = 0.6, 0.2  # KL on other text varies, so fit to less than the budget
MOST_GROWTH = 4  # of the dose of the user's vector
DOSE_SHARES = (1, 0.8, 0.6)
CLEANING_PAIRS = 4


class Candidate(NamedTuple):
    name: str
    steer: Steer


@dataclass(frozen=True)
class Searched:
    result: SearchResult
    steer: Steer | None


def search(plan: Plan, settings: RepairSettings, caa: Steer) -> Step[Searched]:
    """For the plan's one contrast."""
    phrasing = plan.prompter.phrasing
    # A pair's wording also picks its yes/no question, so the wordings are repeated until each question has one.
    wordings = phrasing.wordings * ceil(len(phrasing.yes_no_fitting) / len(phrasing.wordings))
    fitting = phrasing.model_copy(update={"yes_no": phrasing.yes_no_fitting, "wordings": wordings})
    prompter = replace(plan.prompter, phrasing=fitting)
    plan = replace(plan, wordings_per_pair=None, both_items=True, prompter=prompter)
    band = _layers(plan, settings)
    nothing = Steer(np.zeros(plan.shape.hidden_size), band[0], at=plan.at or "response")
    own = []
    if plan.vector:
        cleaned = Candidate("yours-cleaned", (yield from without_letter_push(plan, plan.vector)))
        own = yield from _dosed(plan, [cleaned], settings, MOST_GROWTH)
    targets = yield from gather(plan, keep_from=min([band[0], *(each.steer.layers[0] for each in own)]))
    candidates = [Candidate("caa", caa), *own]
    for name, start in [*(("optimised-yours", each.steer) for each in own), ("optimised", nothing)]:
        shape = start.replace(vectors=dict.fromkeys({*band, *start.layers}, np.ones(start.size)))
        norms = yield from state_norms(replace(plan, audited=Audited(name, {plan.contrasts[0]: shape})))
        steer = yield from fit(start.replace(at=nothing.at), norms, targets, settings.steps, settings.max_kl)
        for _, full in (yield from _dosed(plan, [Candidate(name, steer)], settings, 1)):
            candidates += [Candidate(name, full.replace(alpha=typeable(full.alpha * share))) for share in DOSE_SHARES]
    attempts = yield from _rate(plan, candidates, settings, targets.yes_no_questions)
    result: SearchResult = {
        "caa": attempts[0],
        "tried": attempts[1:],
        "yes_no_questions": targets.yes_no_questions,
        "inverted_question": targets.inverted_question,
    }
    if not (place := int(best_of({str(place): each for place, each in enumerate(attempts)}) or 0)):
        return Searched(result, None)
    result["winner"], winner = attempts[place], candidates[place].steer
    if plan.vector:
        result["from_vector"] = likeness(winner, plan.vector)
    return Searched(result, winner)


def states_for_controls(plan: Plan, settings: RepairSettings) -> Step[object]:
    """Those that will shape a fitted winner's controls. Beside CAA's extraction they cost almost nothing."""
    return training_states(plan, [Tap(layer) for layer in _layers(plan, settings)])


def likeness(winner: Steer, own: Steer) -> Likeness:
    """Layers are summed, since what each one adds stays in the residual stream."""
    found, given = (steer.alpha * np.sum(list(steer.vectors.values()), axis=0, dtype=float) for steer in (winner, own))
    return {"cosine": cosine(found, given), "distance": float(np.linalg.norm(found - given) / np.linalg.norm(given))}


def _layers(plan: Plan, settings: RepairSettings) -> list[int]:
    """Those that a fit steers at once."""
    if given := sorted(set(named_layers(settings, plan.shape) or ())):
        return given
    first, last = (max(1 if settings.for_tool else 0, plan.shape.layer_at(depth)) for depth in FITTED_DEPTHS)
    return list(range(first, last + 1))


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
    plan: Plan, candidates: Sequence[Candidate], settings: RepairSettings, answers_yes_no: bool
) -> Step[list[Attempt]]:
    """A shift counts only as far as it carries over to yes/no questions, where the model answers them."""
    arms = {str(place): {plan.contrasts[0]: steer} for place, (_, steer) in enumerate(candidates)}
    encodings = partial(varied_encodings, plan)
    rows = yield from rate(plan, arms, encodings, settings, DOMINANCE)
    attempts = [_attempt(each, rows[str(place)]) for place, each in enumerate(candidates)]
    left = {name: steers for name, steers in arms.items() if "problem" not in rows[name]}
    if not (left and answers_yes_no):
        return attempts
    pairs = plan.splits.pairs("validation")
    asked, lettered = yield from together(
        score_trials(plan, yes_no_trials(plan, pairs), left),
        score_trials(plan, trials_for(plan, pairs, encodings), left),
    )
    for name in left:
        if carried := yes_no.carry_over(yes_no.evidence(asked, lettered, name)):
            attempt = attempts[int(name)]
            attempt["carry_over"] = carried.mean()
            attempt["merit"] *= float(np.clip(carried.mean(), 0, 1))
    return attempts


def _attempt(candidate: Candidate, row: Rated) -> Attempt:
    name, steer = candidate
    layers, norm = list(steer.layers), steer.norm * steer.alpha
    return {"candidate": name, "layers": layers, "at": str(steer.at), "norm": norm, **row}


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
