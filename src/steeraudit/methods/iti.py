"""Inference-time intervention (Li et al. 2023): steer the attention heads that tell the two labels apart."""

from collections.abc import Sequence

import numpy as np

from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.methods.caa import pair_states, training_states
from steeraudit.measure.context import Audited, Context, Results, Steers
from steeraudit.studies.depth import DEPTHS
from steeraudit.measure.score_table import Grid, measure, trials_for
from steeraudit.measure.asking import Step, together
from steeraudit.vectors.probes import Head, head_directions, rank_heads
from steeraudit.vectors.steer import Steer

HEAD_COUNTS = (8, 16, 32, 48)
STRENGTHS = (5.0, 10.0, 15.0, 20.0)


def fit_iti(context: Context) -> Step[Audited]:
    settings, splits, layers = context.settings, context.splits, probed_layers(context)
    if missing := [c for c in context.contrasts if not splits.pairs("validation", c)]:
        raise InputError(
            f"ITI chooses its heads on validation pairs, and {missing[0]} has none. "
            "Raise --validation-pairs, or add data."
        )
    taps = [Tap(layer, "heads") for layer in layers]
    training, *validation = yield from together(
        training_states(context, taps),
        *(pair_states(context, splits.pairs("validation", c), taps) for c in context.contrasts),
    )
    ranked = {c: rank_heads(training[c], own) for c, own in zip(context.contrasts, validation, strict=True)}
    directions = {c: head_directions(own, settings.iti_scaling == "std") for c, own in training.items()}

    def steers_for(count: int, alpha: float) -> Steers:
        vectors = {c: _on_heads(directions[c], heads[:count], layers) for c, heads in ranked.items()}
        return {c: Steer(own, alpha=alpha, at=settings.at or "answer", site="heads") for c, own in vectors.items()}

    available = len(ranked[context.contrasts[0]])
    choices = {
        f"{count} heads at {alpha:g}": (count, alpha)
        for count in sorted({min(count, available) for count in HEAD_COUNTS})
        for alpha in ((settings.alpha,) if settings.alpha else STRENGTHS)
    }
    trials = trials_for(context, splits.pairs("validation"), lambda pair, _: [context.original(pair.source)])
    grid = yield from measure(context, trials, {name: steers_for(*own) for name, own in choices.items()})
    table: list[Results] = [
        {"heads": count, "alpha": alpha} | _gains(grid, name) for name, (count, alpha) in choices.items()
    ]
    best = max(table, key=lambda row: row["gain"])

    steers = steers_for(best["heads"], best["alpha"])
    fitted_on = {c: splits.pairs("train", c) + splits.pairs("validation", c) for c in steers}
    context.keeper.keep_vectors("iti", steers, fitted_on)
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
    return Audited("iti", steers, beside={"wrong-sign": wrong_sign}, details=details, warnings=warnings)


def probed_layers(context: Context) -> list[int]:
    """The layers given, or at each depth the nearest block that has attention heads."""
    shape = context.shape
    if not shape.attending:
        raise InputError("ITI steers attention heads, and this model has none. Use --method caa.")
    for layer in context.settings.layer or ():
        shape.check_tap(Tap(layer, "heads"))

    def nearest(depth: float) -> int:
        return min(shape.attending, key=lambda layer: abs(layer - shape.layer_at(depth)))

    return sorted(set(context.settings.layer or map(nearest, DEPTHS)))


def _on_heads(directions: np.ndarray, heads: Sequence[Head], layers: Sequence[int]) -> dict[int, np.ndarray]:
    """By layer, [heads, head size]: the directions of these heads, and 0 for the others."""
    vectors: dict[int, np.ndarray] = {}
    for tap, head, _ in heads:
        vectors.setdefault(layers[tap], np.zeros_like(directions[tap]))[head] = directions[tap, head]
    return vectors


def _gains(grid: Grid, steer: str) -> Results:
    gain = grid.effect("meaning", steer)
    each = [gain.where(gain.strata == contrast).mean() for contrast in np.unique(gain.strata)]
    return {"gain": gain.mean(), "lowest_contrast_gain": min(each)}
