"""The steers that show how much of an effect is chance: random directions, and the vector fitted again."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from steeraudit.core.plan import Plan, Steers
from steeraudit.core.states import pair_states
from steeraudit.core.steps import Step, together
from steeraudit.engine.requests import Tap
from steeraudit.stats.sample import Sample
from steeraudit.tasks import Contrast
from steeraudit.vectors.building import control_seeds, shaped_control
from steeraudit.vectors.steer import Steer

FOLDS = 8
MOST_SHAPING_PAIRS = 32  # per contrast


class Controls(NamedTuple):
    """The names of one steer's controls in a score table."""

    gaussian: tuple[str, ...] = ()
    shaped: tuple[str, ...] = ()
    refits: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.gaussian, *self.shaped, *self.refits)

    def sort(self, sample: Sample) -> Sample:
        """Give each kind its own place in a sample that has all of `names` as its controls."""
        if sample.controls is None:
            return sample
        ends = np.cumsum([len(self.gaussian), len(self.shaped)])
        controls, shaped, refits = (part if part.shape[1] else None for part in np.split(sample.controls, ends, axis=1))
        return sample.but(controls=controls, shaped=shaped, refits=refits)


def shaped_controls(plan: Plan, steers: Steers, name: str = "shaped") -> Step[dict[str, Steers]]:
    """Random directions drawn from the covariance of non-test states within each label, at the steer's norm."""

    most = min(MOST_SHAPING_PAIRS, plan.settings.train_pairs or MOST_SHAPING_PAIRS)

    def states_of(contrast: Contrast, steer: Steer) -> Step[np.ndarray]:
        pairs = plan.splits.pairs("train", contrast) or plan.splits.pairs("validation", contrast)
        at = "scenario" if steer.at == "scenario" else "answer"
        return pair_states(plan, pairs[:most], [Tap(k, steer.site) for k in steer.layers], at=at)

    states = yield from together(*(states_of(contrast, steer) for contrast, steer in steers.items()))
    spreads = [sides - sides.mean(axis=1, keepdims=True, dtype=np.float64) for sides in states]
    if not (steers and all(spread.any() for spread in spreads)):
        return {}
    return {
        f"{name}-{seed}": {
            contrast: shaped_control(steer, np.concatenate(spread), seed)
            for (contrast, steer), spread in zip(steers.items(), spreads, strict=True)
        }
        for seed in control_seeds(plan.controls)
    }


def refitted(
    plan: Plan, states: Mapping[Contrast, np.ndarray], fit: Callable[[Contrast, np.ndarray], Steer]
) -> dict[str, Steers]:
    """`fit` on the training states [side, pair, ...] without each fold of groups, for a jackknife."""
    groups = {group: place for place, group in enumerate(sorted({p.group for p in plan.splits.pairs("train")}))}
    count = min(FOLDS, len(groups))
    folds = {c: np.array([groups[pair.group] % count for pair in plan.splits.pairs("train", c)]) for c in states}

    def without(fold: int, contrast: Contrast) -> Steer:
        kept = folds[contrast] != fold
        return fit(contrast, states[contrast][:, kept] if kept.any() else states[contrast])

    return {f"refit-{fold}": {c: without(fold, c) for c in states} for fold in range(count) if count > 1}
