"""The largest dose that a side-effect budget allows."""

from collections.abc import Sequence

import numpy as np

from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context
from steeraudit.measure.drift import measure_drift
from steeraudit.vectors.steer import Steer

FIRST_GUESS = 1 / 16  # of the largest dose
ROUNDS = 3
HEADROOM = 0.6  # other text drifts more or less than the search's own, so aim below the budget


def divergences(context: Context, steers: Sequence[Steer], keep_from: int | None) -> Step[np.ndarray]:
    drift = yield from measure_drift(context, steers, "search", keep_from)
    return drift[:, :, 0].mean(axis=0)


def dosed(context: Context, steers: Sequence[Steer], max_kl: float, keep_from: int) -> Step[list[Steer]]:
    """Each steer at the dose that nearly uses the budget, and at most its own."""
    most = np.array([steer.alpha for steer in steers])
    doses = most * FIRST_GUESS

    def at_doses() -> list[Steer]:
        # Rounded, so that a resumed search asks for the same steers whatever the last digits were.
        return [steer.replace(alpha=float(f"{dose:.3g}")) for steer, dose in zip(steers, doses, strict=True)]

    for _ in range(ROUNDS):
        drifts = yield from divergences(context, at_doses(), keep_from)
        # KL divergence grows about as the square of the dose.
        doses = np.minimum(most, doses * np.sqrt(HEADROOM * max_kl / np.maximum(drifts, 1e-9)))
    return at_doses()
