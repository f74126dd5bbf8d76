"""The directions in which a change of state moves the answer's scores, and how well they predict a vector's effect."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from steeraudit.choice.localising import steered_place
from steeraudit.choice.score_table import Trial
from steeraudit.choice.scoring import mirrored_sides, score_trials
from steeraudit.core.controls import refuse_test_pairs
from steeraudit.core.plan import Plan, Results, Steers, worded_for
from steeraudit.core.steps import Ask, NotApplicable, Step, together
from steeraudit.data import Contrast, Pair, Split
from steeraudit.engine.requests import Gradient
from steeraudit.stats.comparisons import prediction_fit
from steeraudit.vectors.steer import Steer
from steeraudit.vectors.subspace import Subspace

MOST_PROMPTS = {"train": 64, "validation": 32}  # per contrast
ALPHAS = (0.2, 0.4, 0.8)


def readout_pairs(plan: Plan, split: Split, contrast: Contrast) -> tuple[Pair, ...]:
    """A supplied vector has no training pairs, so there the calibration groups are shared out instead."""
    pairs = plan.splits.pairs(split, contrast)
    if not plan.splits.pairs("train"):
        calibration = plan.splits.pairs("validation", contrast)
        groups = list(dict.fromkeys(pair.group for pair in calibration))
        held_out = set(groups[2::3])
        pairs = tuple(pair for pair in calibration if (pair.group in held_out) == (split == "validation"))
    if not pairs:
        raise NotApplicable(f"it needs validation pairs, and {contrast} has too few")
    return pairs


def readout_trials(plan: Plan, split: Split) -> list[Trial]:
    """The prompts that the readout is measured on: source items, or under --mirrored each item in turn."""
    sides = ("source", "target") if mirrored_sides(plan) else ("source",)
    return [
        Trial(pair, sides[turn % len(sides)], plan.original(pair.source), 0)
        for contrast in plan.contrasts
        for turn, pair in enumerate(readout_pairs(plan, split, contrast)[: MOST_PROMPTS[split]])
    ]


def identifier_gradients(
    plan: Plan, trials: Sequence[Trial], layer: int, at: str | int = "answer"
) -> Step[list[np.ndarray]]:
    """Per trial, [identifier, hidden]: the unsteered gradient of each identifier's score less the first's.

    Gradients are linear, so the gradient of any difference of two identifiers is the difference of two rows.
    """
    unsteered = dict.fromkeys(plan.contrasts, Steer(np.zeros(plan.shape.hidden_size), layer, at=at))
    identities = [np.eye(len(trial.encoding.mapping)) for trial in trials]
    weights = [eye[1:] - eye[0] for eye in identities]
    results = yield from _gradients(worded_for(plan, "extraction"), trials, weights, unsteered)
    if not any(rows[:, 1:].any() for rows in results):
        raise NotApplicable(f"nothing added at layer {layer} and at={at!r} can reach the answer")
    return [np.pad(rows[:, 1:].astype(np.float64), ((1, 0), (0, 0))) for rows in results]


def readout_basis(plan: Plan, layer: int, at: str | int = "answer") -> Step[Subspace]:
    """The output-sensitive subspace: directions from training prompts, the rank from validation prompts."""
    trials = [readout_trials(plan, "train"), readout_trials(plan, "validation")]
    gradients = yield from together(*(identifier_gradients(plan, part, layer, at) for part in trials))
    training, held_out = (
        np.array([first - second for rows in part for first, second in combinations(rows, 2)]) for part in gradients
    )
    return Subspace.fit(training, held_out)


def _gradients(
    plan: Plan, trials: Sequence[Trial], weights: Sequence[np.ndarray], steers: Steers
) -> Step[list[np.ndarray]]:
    refuse_test_pairs([trial.pair for trial in trials])
    requests = []
    for trial, weighting in zip(trials, weights, strict=True):
        prompt, candidates = plan.prompter.render(trial.item, trial.encoding, trial.wording)
        steer, rows = steers[trial.pair.contrast], tuple(map(tuple, weighting.tolist()))
        requests.append(Gradient(prompt, candidates, steer, rows))
    return (yield Ask(requests, trials[-1].pair.split, "taking gradients"))


def first_order_check(plan: Plan, vectors: Mapping[Contrast, np.ndarray]) -> Step[Results]:
    """By dose, the run's own included: the fit on validation prompts, per contrast and then averaged."""
    steers, trials = plan.audited.steers, readout_trials(plan, "validation")
    dose = steers[plan.contrasts[0]].alpha
    sign = 1 if dose > 0 else -1
    alphas = {f"{alpha:g}": alpha for alpha in sorted({*(sign * size for size in ALPHAS), dose})}
    arms = {name: {c: s.replace(alpha=alpha) for c, s in steers.items()} for name, alpha in alphas.items()}
    gradients, scored = yield from together(
        identifier_gradients(plan, trials, *steered_place(plan)),
        score_trials(worded_for(plan, "extraction"), trials, arms),
    )
    slopes = np.array([rows @ vectors[t.pair.contrast] for t, rows in zip(trials, gradients, strict=True)])
    members = [np.array([trial.pair.contrast == contrast for trial in trials]) for contrast in steers]
    by_dose = {}
    for name, alpha in alphas.items():
        predicted, observed = _pairwise(alpha * slopes), _pairwise(scored.change(name))
        fits = [fit for rows in members if (fit := prediction_fit(predicted[rows].ravel(), observed[rows].ravel()))]
        if fits:
            by_dose[name] = {measured: float(np.mean([fit[measured] for fit in fits])) for measured in fits[0]}
    return by_dose


def _pairwise(values: np.ndarray) -> np.ndarray:
    """From [trial, identifier] to [trial, pair of identifiers], each the later less the earlier."""
    return np.stack([later - earlier for earlier, later in combinations(values.T, 2)], axis=1)
