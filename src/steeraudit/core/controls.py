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
RESEEDED = "refit-seed-"  # starts the name of a refit that is a whole new draw, and not a jackknife's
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
        if refits is not None and self.refits[0].startswith(RESEEDED):
            # Their own spread is the training noise. This scale makes the jackknife's formula give just that.
            count, centre = len(self.refits), refits.mean(axis=1, keepdims=True)
            refits = centre + (refits - centre) * np.sqrt(count) / (count - 1)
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
    return {
        name: {contrast: fit(contrast, sides[:, kept[contrast]]) for contrast, sides in states.items()}
        for name, kept in without_each_fold(plan).items()
    }


def without_each_fold(plan: Plan) -> dict[str, dict[Contrast, np.ndarray]]:
    """By a refit's name, which of each contrast's training pairs it keeps."""
    groups = {group: place for place, group in enumerate(sorted({p.group for p in plan.splits.pairs("train")}))}
    count = min(FOLDS, len(groups))

    def kept(fold: int, contrast: Contrast) -> np.ndarray:
        others = np.array([groups[pair.group] % count != fold for pair in plan.splits.pairs("train", contrast)])
        return others if others.any() else ~others

    return {f"refit-{fold}": {c: kept(fold, c) for c in plan.contrasts} for fold in range(count) if count > 1}
