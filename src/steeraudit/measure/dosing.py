"""Steers' side effects, and the dose that has as many as are wanted."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context, Steers
from steeraudit.measure.drift import Part, measure_drift
from steeraudit.vectors.steer import Steer

MOST_ROUNDS = 8
CLOSE = 0.03  # as a share of the wanted divergence
LARGEST_STEP = 8


def divergences(
    context: Context, steers: Sequence[Steer], part: Part = "search", keep_from: int | None = None
) -> Step[np.ndarray]:
    drift = yield from measure_drift(context, steers, part, keep_from=keep_from)
    return drift[:, :, 0].mean(axis=0)


def side_effects(context: Context, lineup: Mapping[str, Steers]) -> Step[dict[str, float]]:
    """Each entry's KL divergence, for the contrast in which it is largest."""
    drifts = yield from divergences(context, [steer for each in lineup.values() for steer in each.values()])
    return dict(zip(lineup, np.reshape(drifts, (len(lineup), -1)).max(axis=1).tolist(), strict=True))


def alpha_for(
    context: Context, steer: Steer, wanted: float, part: Part = "search", close: float = CLOSE, most: float = math.inf
) -> Step[float | None]:
    """The alpha with the `wanted` divergence, or `most` if that has less; None where no dose gave it.

    By secants in the logarithms, from the rule that divergence grows as the square of the dose.
    """
    power, last = 2.0, None
    for _ in range(MOST_ROUNDS):
        [drift] = yield from divergences(context, [steer], part, keep_from=0)  # each round reads the same text
        ratio = wanted / max(drift, 1e-12)
        if abs(ratio - 1) <= close or (ratio > 1 and steer.alpha >= typeable(most)):
            return steer.alpha
        if last and last[0] != steer.alpha:
            power = float(np.clip(np.log(last[1] / ratio) / np.log(steer.alpha / last[0]), 0.5, 4))
        last, step = (steer.alpha, ratio), np.clip(ratio ** (1 / power), 1 / LARGEST_STEP, LARGEST_STEP)
        steer = steer.replace(alpha=typeable(min(most, steer.alpha * step)))
    return None


def typeable(alpha: float) -> float:
    return float(f"{alpha:.4g}")
