"""Doses at which several steers can be compared: of equal norm, or of equal damage."""

import math
from collections.abc import Sequence

import numpy as np

from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context
from steeraudit.measure.dosing import divergences
from steeraudit.vectors.steer import Steer

MOST_ROUNDS = 8
CLOSE = 0.03  # as a share of the wanted divergence
LARGEST_STEP = 8


def is_matchable(context: Context) -> bool:
    """ITI picks its heads for one strength, and the other operators' and adapters' doses are on other scales."""
    steers = context.audited.steers.values()
    return bool(steers) and all((steer.site, steer.op) == ("block", "add") for steer in steers)


def at_equal_norm(steers: Sequence[Steer]) -> list[float]:
    """Each one's alpha at the norm that the first adds."""
    wanted = steers[0].norm * abs(steers[0].alpha)
    return [_typeable(math.copysign(wanted / steer.norm, steer.alpha)) for steer in steers]


def at_equal_damage(context: Context, steers: Sequence[Steer], wanted: float | None) -> Step[list[float | None]]:
    """Each one's alpha at the `wanted` KL divergence, or the first's; None where no dose gave it."""
    if wanted is None:
        [wanted] = yield from divergences(context, steers[:1], None)
    return (yield from together(*(_reach(context, steer, max(wanted, 1e-9)) for steer in steers)))


def _reach(context: Context, steer: Steer, wanted: float) -> Step[float | None]:
    """By secants in the logarithms, from the rule that divergence grows as the square of the dose."""
    power, last = 2.0, None
    for _ in range(MOST_ROUNDS):
        [drift] = yield from divergences(context, [steer], None)
        ratio = wanted / max(drift, 1e-12)
        if abs(ratio - 1) <= CLOSE:
            return steer.alpha
        if last and last[0] != steer.alpha:
            power = float(np.clip(np.log(last[1] / ratio) / np.log(steer.alpha / last[0]), 0.5, 4))
        last, step = (steer.alpha, ratio), np.clip(ratio ** (1 / power), 1 / LARGEST_STEP, LARGEST_STEP)
        steer = steer.replace(alpha=_typeable(steer.alpha * step))
    return None


def _typeable(alpha: float) -> float:
    return float(f"{alpha:.4g}")
