"""Doses at which several steers can be compared: of equal norm, or of equal damage."""

import math
from collections.abc import Sequence

from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context
from steeraudit.measure.dosing import alpha_for, divergences, typeable
from steeraudit.vectors.steer import Steer


def is_matchable(context: Context) -> bool:
    """ITI picks its heads for one strength, and the other operators' and adapters' doses are on other scales."""
    steers = context.audited.steers.values()
    return bool(steers) and all((steer.site, steer.op) == ("block", "add") for steer in steers)


def at_equal_norm(steers: Sequence[Steer]) -> list[float]:
    """Each one's alpha at the norm that the first adds."""
    wanted = steers[0].norm * abs(steers[0].alpha)
    return [typeable(math.copysign(wanted / steer.norm, steer.alpha)) for steer in steers]


def at_equal_damage(context: Context, steers: Sequence[Steer], wanted: float | None) -> Step[list[float | None]]:
    """Each one's alpha at the `wanted` KL divergence, or the first's; None where no dose gave it."""
    if wanted is None:
        [wanted] = yield from divergences(context, steers[:1])
    return (yield from together(*(alpha_for(context, steer, max(wanted, 1e-9)) for steer in steers)))
