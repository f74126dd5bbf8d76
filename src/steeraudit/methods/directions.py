"""What methods share that fit one direction to each layer's states on the training pairs."""

from collections.abc import Callable, Mapping

import numpy as np

from steeraudit.core.controls import jackknife_fits, training_states
from steeraudit.core.plan import Audited, Plan, layer_at
from steeraudit.core.steps import Step
from steeraudit.data import Contrast
from steeraudit.engine.requests import Tap
from steeraudit.vectors.building import control_seeds, mean_difference, scaled_to, swapped_at_random
from steeraudit.vectors.steer import Steer

DEFAULT_DEPTH = 0.75
DEFAULT_ALPHA = 0.8
Direction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from source and target states [pair, hidden]


def default_layers(plan: Plan) -> tuple[int, ...]:
    return tuple(sorted(set(plan.layers or [layer_at(plan, DEFAULT_DEPTH)])))


def at_answer_token(name: str, direction: Direction, plan: Plan) -> Step[Audited]:
    """Fitted on the states at the answer token, and added there."""
    states = yield from training_states(plan, [Tap(layer) for layer in default_layers(plan)])
    return with_controls(name, direction, plan, states, "answer")


def with_controls(
    name: str, direction: Direction, plan: Plan, states: Mapping[Contrast, np.ndarray], at: str
) -> Audited:
    """From states [side, pair, layer, hidden]. Each layer has the mean difference's norm, so alpha means the same."""

    def steer(sides: np.ndarray) -> Steer:
        by_layer = zip(default_layers(plan), np.moveaxis(sides.astype(np.float64), 2, 0), strict=True)
        return dosed(plan, {layer: at_mean_norm(direction(*both), *both) for layer, both in by_layer}, at)

    shuffled = {
        f"shuffled-{seed}": {contrast: steer(swapped_at_random(sides, seed)) for contrast, sides in states.items()}
        for seed in control_seeds(plan.shuffled_controls)
    }
    steers = {contrast: steer(sides) for contrast, sides in states.items()}
    return Audited(name, steers, shuffled, jackknife_fits(plan, states, lambda _, sides: steer(sides)))


def at_mean_norm(direction: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return scaled_to(direction, float(np.linalg.norm(mean_difference(sources, targets))))


def dosed(plan: Plan, vectors: Mapping[int, np.ndarray], at: str) -> Steer:
    """For items with their own options, the default dose and tokens are the published protocol's."""
    own_options = plan.dataset.task.own_options
    alpha = plan.alpha or (1.0 if own_options else DEFAULT_ALPHA)
    return Steer(vectors, alpha=alpha, at=plan.at or ("response" if own_options else at))
