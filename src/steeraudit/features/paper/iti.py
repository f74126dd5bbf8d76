"""Inference-time intervention (Li et al. 2023): steer the attention heads whose probes tell the two labels apart.

As the paper adapts it: read each head's output, before the output projection, at the prompt's last token and the four
depths of `depth`. Per contrast and head, fit a ridge probe (standardised inputs, λ = 0.01) on training pairs, and rank
the heads by validation accuracy. A head's direction is the unit difference of the two means. Of every head count and
strength, keep the one choice for all contrasts with the highest validation gain. If that gain is not positive, the run
warns, and is left out of pooled results. A `wrong-sign` control flips every direction.

Ours: random controls point anywhere within the same heads; heads of equal accuracy are ordered by their probes'
squared error; --layer names the layers to probe, and --alpha fixes the strength. `--iti-scaling std` multiplies each
direction by the training states' standard deviation along it, as Li et al. do, and `std-all` takes that over
validation states too, as the paper's authors do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steeraudit.choice.localising import DEPTHS
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import mirrored_sides, score_trials, trials_for
from steeraudit.core.controls import jackknife_fits, pair_states, training_states
from steeraudit.core.plan import BUILDING_OPTIONS, Audited, Method, Plan, Results, Steers, layer_at
from steeraudit.core.steps import Step, together
from steeraudit.data import Contrast
from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.vectors.building import mean_difference
from steeraudit.vectors.steer import Steer

RIDGE = 0.01
HEAD_COUNTS = (8, 16, 32, 48)
STRENGTHS = (5.0, 10.0, 15.0, 20.0)


def probe_outputs(training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Fit source = -1, target = +1 by ridge on standardised states [side, pair, size], and apply it."""
    states = training.reshape(-1, training.shape[-1]).astype(np.float64)
    mean, spread = states.mean(axis=0), states.std(axis=0)
    spread[spread == 0] = 1
    inputs, labels = (states - mean) / spread, np.repeat([-1.0, 1.0], training.shape[1])
    # Pairs balance the two classes and the inputs are centred, so the intercept is 0.
    weights = np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(len(mean)), inputs.T @ labels)
    return (held_out - mean) / spread @ weights


class Head(NamedTuple):
    tap: int
    head: int
    accuracy: float


def rank_heads(training: np.ndarray, validation: np.ndarray) -> list[Head]:
    """Best probe first, from states [side, pair, tap, head, size]."""
    labels = np.array([[-1.0], [1.0]])
    errors = {}
    for tap, head in np.ndindex(training.shape[2:4]):
        outputs = probe_outputs(training[:, :, tap, head], validation[:, :, tap, head])
        accuracy = float(((outputs > 0) == (labels > 0)).mean())
        errors[Head(tap, head, accuracy)] = float(((outputs - labels) ** 2).mean())
    # On a few validation pairs many heads tie, and their order should not be that of their numbers.
    return sorted(errors, key=lambda found: (-found.accuracy, errors[found]))


def head_directions(training: np.ndarray, by_spread: bool = False) -> np.ndarray:
    """[tap, head, size]: the unit difference of class means, or that times the states' spread along it."""
    differences = mean_difference(*training)
    lengths = np.linalg.norm(differences, axis=-1, keepdims=True)
    units = differences / np.where(lengths > 0, lengths, 1)
    if not by_spread:
        return units
    return units * np.einsum("spthd,thd->spth", training, units).std(axis=(0, 1))[..., None]


def fit(plan: Plan) -> Step[Audited]:
    settings, splits, layers = plan.settings, plan.splits, probed_layers(plan)
    taps = [Tap(layer, "heads") for layer in layers]
    training, *validation = yield from together(
        training_states(plan, taps),
        *(pair_states(plan, splits.pairs("validation", c), taps) for c in plan.contrasts),
    )
    held_out = dict(zip(plan.contrasts, validation, strict=True))
    ranked = {contrast: rank_heads(training[contrast], part) for contrast, part in held_out.items()}

    def fitted(contrast: Contrast, states: np.ndarray, count: int, alpha: float) -> Steer:
        directions = head_directions(states, settings.iti_scaling == "std")
        if settings.iti_scaling == "std-all":
            seen = np.concatenate([states, held_out[contrast]], axis=1)
            directions *= np.einsum("spthd,thd->spth", seen, directions).std(axis=(0, 1))[..., None]
        vectors = _on_heads(directions, ranked[contrast][:count], layers)
        return Steer(vectors, alpha=alpha, at=plan.at or "answer", site="heads")

    def steers_for(count: int, alpha: float) -> Steers:
        return {contrast: fitted(contrast, states, count, alpha) for contrast, states in training.items()}

    available = len(ranked[plan.contrasts[0]])
    choices = {
        f"{count} heads at {alpha:g}": (count, alpha)
        for count in sorted({min(count, available) for count in HEAD_COUNTS})
        for alpha in ((plan.alpha,) if plan.alpha else STRENGTHS)
    }
    pairs, sides = splits.pairs("validation"), mirrored_sides(plan)
    trials = trials_for(plan, pairs, lambda pair, _: [plan.original(pair.source)], sides, one_wording=True)
    scored = yield from score_trials(plan, trials, {name: steers_for(*part) for name, part in choices.items()})
    table: list[Results] = [
        {"heads": count, "alpha": alpha} | _gains(scored, name) for name, (count, alpha) in choices.items()
    ]
    best = max(table, key=lambda row: row["gain"])

    steers = steers_for(best["heads"], best["alpha"])
    wrong_sign = {
        contrast: steer.replace(vectors={layer: -vector for layer, vector in steer.vectors.items()})
        for contrast, steer in steers.items()
    }
    chosen_heads = {
        str(contrast): [
            {"layer": layers[tap], "head": head, "accuracy": accuracy} for tap, head, accuracy in heads[: best["heads"]]
        ]
        for contrast, heads in ranked.items()
    }
    excluded = best["gain"] <= 0
    details = {
        "search": {"layers": layers, "scaling": settings.iti_scaling, "table": table, "chosen": best},
        "heads": chosen_heads,
        "excluded_from_pooling": excluded,
    }
    warning = (
        f"ITI's best gain on validation pairs is {best['gain']:+.2g}, which is not positive: no choice of "
        "heads and strength moves this model toward the target. The run is left out of pooled results."
    )
    warnings = (warning,) if excluded else ()
    jackknife = jackknife_fits(plan, training, lambda c, states: fitted(c, states, best["heads"], best["alpha"]))
    return Audited("iti", steers, {}, jackknife, {"wrong-sign": wrong_sign}, details, warnings)


def probed_layers(plan: Plan) -> list[int]:
    """The layers given, or at each depth the nearest layer that has attention heads."""
    shape = plan.shape
    if not shape.attending:
        raise InputError("ITI steers attention heads, and this model has none. Use --method caa.")
    for layer in plan.layers or ():
        shape.check_tap(Tap(layer, "heads"))

    def nearest(depth: float) -> int:
        return min(shape.attending, key=lambda layer: abs(layer - layer_at(plan, depth)))

    return sorted(set(plan.layers or map(nearest, DEPTHS)))


def _on_heads(directions: np.ndarray, heads: Sequence[Head], layers: Sequence[int]) -> dict[int, np.ndarray]:
    """By layer, [heads, head size]: the directions of these heads, and 0 for the others."""
    vectors: dict[int, np.ndarray] = {}
    for tap, head, _ in heads:
        vectors.setdefault(layers[tap], np.zeros_like(directions[tap]))[head] = directions[tap, head]
    return vectors


def _gains(scored: ScoreTable, steer: str) -> Results:
    gain = scored.effect("meaning", steer)
    each = [gain.where(gain.strata == contrast).mean() for contrast in np.unique(gain.strata)]
    return {"gain": gain.mean(), "lowest_contrast_gain": min(each)}


def check(plan: Plan) -> None:
    if missing := [c for c in plan.contrasts if not plan.splits.pairs("validation", c)]:
        raise InputError(
            f"ITI chooses its heads on validation pairs, and {missing[0]} has none. "
            "Raise --validation-pairs, or add data."
        )


METHOD = Method(
    fit,
    fits_on=("train", "validation"),
    grows=False,  # probes need many pairs
    options=(*BUILDING_OPTIONS, "iti_scaling"),
    check=check,
)
