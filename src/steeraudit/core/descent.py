"""Gradient descent on a vector for each layer, with Adam."""

from collections.abc import Mapping, Sequence

import numpy as np

from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Loss, Targets
from steeraudit.vectors.steer import Steer

STEP = 0.04  # of the states' norm, over all layers together
MOMENTUM, MEMORY = 0.8, 0.95


def descend(start: Steer, norms: Mapping[int, float], steps: Sequence[Sequence[Targets]]) -> Step[Steer]:
    """Each step lowers the summed loss on its targets. `norms` are the states', at each layer to steer."""
    layers = sorted(norms)
    scale = np.array([[norms[layer]] for layer in layers]) / np.sqrt(start.size)
    vectors = start.alpha * np.array([start.vectors.get(layer, np.zeros(start.size)) for layer in layers], float)
    mean, square = np.zeros_like(vectors), np.zeros_like(vectors)

    def steer() -> Steer:
        return Steer(dict(zip(layers, vectors, strict=True)), at=start.at)

    for step, batches in enumerate(steps):
        requests = [Loss(targets, (steer(),), layers[0]) for targets in batches]
        rows = yield Ask(requests, "train", f"fitting a vector (step {step + 1} of {len(steps)})")
        gradient = np.sum([row[-vectors.size :] for [row] in rows], axis=0).reshape(vectors.shape) * scale
        mean, square = MOMENTUM * mean + (1 - MOMENTUM) * gradient, MEMORY * square + (1 - MEMORY) * gradient**2
        direction = mean / (1 - MOMENTUM ** (step + 1)) / (np.sqrt(square / (1 - MEMORY ** (step + 1))) + 1e-9)
        vectors -= STEP / np.sqrt(len(layers)) * min(1, 2 * (1 - step / len(steps))) * scale * direction
    return steer()
