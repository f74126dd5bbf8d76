"""Gradient descent on a vector for each layer, until the steered model does what its lessons say."""

from collections.abc import Mapping

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Miss
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.repairing.lessons import Lessons

STEP = 0.04  # of the states' norm, over all layers together
MOMENTUM, MEMORY = 0.8, 0.95  # Adam's
REPLY_WEIGHT = 0.5
BUDGET_WEIGHT = 0.15  # what side effects of the whole budget count for


def fit(start: Steer, norms: Mapping[int, float], lessons: Lessons, steps: int, max_kl: float) -> Step[Steer]:
    """Each step takes one lesson, one reply and one passage. `norms` are the states', at each layer to steer."""
    layers = sorted(norms)
    scale = np.array([[norms[layer]] for layer in layers]) / np.sqrt(start.size)
    vectors = start.alpha * np.array([start.vectors.get(layer, np.zeros(start.size)) for layer in layers], float)
    texts = [(lessons.replies, REPLY_WEIGHT), (lessons.neutral, BUDGET_WEIGHT / max_kl)]
    mean, square = np.zeros_like(vectors), np.zeros_like(vectors)

    def steer() -> Steer:
        return Steer(dict(zip(layers, vectors, strict=True)), at=start.at)

    for step in range(steps):
        on_scores = lessons.shifted[step % len(lessons.shifted)]
        on_text = tuple(each[step % len(each)]._replace(weight=weight) for each, weight in texts if each)
        requests = [Miss(each, (steer(),), layers[0]) for each in (on_scores, on_text)]
        [scores], [text] = yield Ask(requests, "train", f"fitting a vector (step {step + 1} of {steps})")
        gradient = (scores[len(on_scores) :] + text[len(on_text) :]).reshape(vectors.shape) * scale
        mean, square = MOMENTUM * mean + (1 - MOMENTUM) * gradient, MEMORY * square + (1 - MEMORY) * gradient**2
        direction = mean / (1 - MOMENTUM ** (step + 1)) / (np.sqrt(square / (1 - MEMORY ** (step + 1))) + 1e-9)
        vectors -= STEP / np.sqrt(len(layers)) * min(1, 2 * (1 - step / steps)) * scale * direction
    return steer()
