"""Gradient descent on a vector for each layer, until the steered model does what its lessons say."""

from collections.abc import Mapping, Sequence

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Miss
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.repairing.lessons import Lessons

STEP = 0.05  # of the states' norm, over all layers together
MOMENTUM, MEMORY = 0.8, 0.95  # Adam's
REPLY_WEIGHT = 0.5
BUDGET_WEIGHT = 0.15  # what side effects of the whole budget count for


def fit(start: Steer, norms: Mapping[int, float], lessons: Lessons, steps: int, max_kl: float) -> Step[Steer]:
    """Each step takes one lesson, one reply and one passage. `norms` are the states', at each layer to steer."""
    layers = sorted(norms)
    scale = np.array([[norms[layer]] for layer in layers]) / np.sqrt(start.size)
    vectors = start.alpha * np.array([start.vectors.get(layer, np.zeros(start.size)) for layer in layers], float)
    texts = [(lessons.replies, REPLY_WEIGHT), (lessons.neutral, BUDGET_WEIGHT / max_kl)]
    missed: dict[str, float] = {}  # by lettering, when it was last seen
    mean, square = np.zeros_like(vectors), np.zeros_like(vectors)

    def steer() -> Steer:
        return Steer(dict(zip(layers, vectors, strict=True)), at=start.at)

    for step in range(steps):
        aims, letterings = lessons.shifted[step % len(lessons.shifted)]
        weights = worst_first([missed.get(lettering, np.nan) for lettering in letterings])
        on_scores = tuple(aim._replace(weight=weight) for aim, weight in zip(aims, weights.tolist(), strict=True))
        on_text = tuple(each[step % len(each)]._replace(weight=weight) for each, weight in texts if each)
        requests = [Miss(each, (steer(),), layers[0]) for each in (on_scores, on_text)]
        [scores], [text] = yield Ask(requests, "train", f"fitting a vector (step {step + 1} of {steps})")
        missed |= {name: float(scores[: len(aims)][np.equal(letterings, name)].mean()) for name in set(letterings)}
        gradient = (scores[len(on_scores) :] + text[len(on_text) :]).reshape(vectors.shape) * scale
        mean, square = MOMENTUM * mean + (1 - MOMENTUM) * gradient, MEMORY * square + (1 - MEMORY) * gradient**2
        direction = mean / (1 - MOMENTUM ** (step + 1)) / (np.sqrt(square / (1 - MEMORY ** (step + 1))) + 1e-9)
        vectors -= STEP / np.sqrt(len(layers)) * min(1, 2 * (1 - step / steps)) * scale * direction
    return steer()


def worst_first(missed: Sequence[float]) -> np.ndarray:
    """Weights that sum to 1, half of it shared out by how far each prompt's lettering last missed."""
    known = np.array(missed)
    if np.isnan(known).any() or not known.any():
        known = np.ones_like(known)
    return (known / known.sum() + 1 / len(known)) / 2
