"""Scoring and ranking candidate steers on validation pairs, for a sweep and for a repair."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context, Steers
from steeraudit.measure.dosing import divergences
from steeraudit.measure.gain_split import by_mapping
from steeraudit.measure.score_table import UNSTEERED, ScoreTable, Trial
from steeraudit.measure.scoring import score_trials
from steeraudit.measure.states import refuse_test_pairs
from steeraudit.measure.verdict import is_common
from steeraudit.summary.repair import Attempt

Key = TypeVar("Key")
Row = TypeVar("Row", bound=Mapping[str, Any])


class Budget(Protocol):
    @property
    def max_kl(self) -> float | None:
        """In nats per steered token, on unrelated text."""

    @property
    def min_mass(self) -> float:
        """As a share of the unsteered answer mass."""


def side_effects(context: Context, lineup: Mapping[str, Steers], keep_from: int | None) -> Step[dict[str, float]]:
    """Each candidate's KL divergence, for the contrast in which it is largest."""
    drifts = yield from divergences(context, [steer for each in lineup.values() for steer in each.values()], keep_from)
    return dict(zip(lineup, np.reshape(drifts, (len(lineup), -1)).max(axis=1).tolist(), strict=True))


def try_candidates(
    context: Context, trials: Sequence[Trial], lineup: Mapping[str, Steers], budget: Budget, keep_from: int | None
) -> Step[tuple[ScoreTable, dict[str, Attempt]]]:
    refuse_test_pairs([trial.pair for trial in trials])
    scored, drifts = yield from together(
        score_trials(context, trials, lineup), side_effects(context, lineup, keep_from)
    )
    unsteered = scored.mass(UNSTEERED)
    mappings = [part for part in by_mapping(scored).values() if is_common(len(part.mass(UNSTEERED)), len(unsteered))]
    rows: dict[str, Attempt] = {}
    for name, steers in lineup.items():
        kept_mass = scored.mass(name).mean() / unsteered.mean()
        rows[name] = {
            "candidate": name,
            "layer": next(iter(steers.values())).layers[0],
            "norm": float(np.mean([steer.norm * steer.alpha for steer in steers.values()])),
            "meaning": scored.effect("meaning", name).mean(),
            "worst_mapping": min(part.effect("meaning", name).mean() for part in mappings),
            "kl": drifts[name],
            "kept_mass": kept_mass,
            "within_budget": drifts[name] <= (budget.max_kl or np.inf) and kept_mass >= budget.min_mass,
        }
    return scored, rows


def best_of(rows: Mapping[Key, Row], merit: Callable[[Row], float], bar: float) -> Key | None:
    """The candidate of most merit within the budget, if any has more than `bar`."""
    eligible = [key for key, row in rows.items() if row["within_budget"] and merit(row) > bar]
    return max(eligible, key=lambda key: merit(rows[key]), default=None)
