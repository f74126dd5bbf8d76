"""Array maths that builds steers and their controls."""

from itertools import chain, count, islice

import numpy as np

from steeraudit.vectors.steer import Steer

PAPER_SEEDS = (13, 29, 47, 71, 101)


def control_seeds(how_many: int) -> list[int]:
    return list(islice(chain(PAPER_SEEDS, count(PAPER_SEEDS[-1] + 1)), how_many))


def scaled_to(vector: np.ndarray, norm: float) -> np.ndarray:
    length = np.linalg.norm(vector)
    return vector * (norm / length) if length else vector


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(scaled_to(first, 1), scaled_to(second, 1)))


def mean_difference(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """CAA, from the pairs' states [pair, ..., hidden]."""
    return (targets.astype(np.float64) - sources).mean(axis=0)


def swapped_at_random(sides: np.ndarray, seed: int) -> np.ndarray:
    """States [side, pair, ...] with shuffled labels, on which a fit gives what the data's noise alone builds."""
    swapped = np.random.default_rng(seed).choice([True, False], size=(sides.shape[1], *[1] * (sides.ndim - 2)))
    return np.where(swapped, sides[::-1], sides)


def random_control(steer: Steer, seed: int) -> Steer:
    """The steer, pointed in a random direction."""
    random = np.random.default_rng(seed)
    stacked = np.stack(list(steer.vectors.values())).astype(np.float64)
    if steer.site == "heads":  # a new direction in each steered head, of that head's length
        turned = random.standard_normal(stacked.shape)
        turned *= np.linalg.norm(stacked, axis=-1, keepdims=True) / np.linalg.norm(turned, axis=-1, keepdims=True)
    else:
        # One rotation for all layers keeps the angles between them; independent draws would be too weak.
        turned = rotated(stacked, random)
    return steer.replace(vectors=dict(zip(steer.layers, turned, strict=True)))


def rotated(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All rows under one random rotation. Their own frame is oriented anew, which needs no square matrix."""
    _, coordinates = _frame(rows.T)
    frame, _ = _frame(random.standard_normal((rows.shape[1], len(coordinates))))
    return (frame @ coordinates).T


class Ablation(Steer):
    """The ablation baseline of a steer, at every token.

    One vector on a layer's output leaves every layer's output. Several, or one on heads, leave only their own.
    """

    def __init__(self, steer: Steer, n_blocks: int) -> None:
        vectors = steer.vectors
        if len(vectors) == 1 and steer.site == "block":
            vectors = dict.fromkeys(range(n_blocks), vectors[steer.layers[0]])
        super().__init__(vectors, at="all", site=steer.site, op="ablate")
        object.__setattr__(self, "digest", f"ablation-{steer.digest}")  # the key that stored runs hold it under


def shaped_control(steer: Steer, spread: np.ndarray, seed: int) -> Steer:
    """The steer, pointed along a random mix of centred states [state, layer, ...]. Each layer or head keeps its length.

    One mix serves all layers, which keeps them as correlated as the states are.
    """
    drawn = np.tensordot(np.random.default_rng([seed, 1]).standard_normal(len(spread)), spread, axes=1)
    wanted, lengths = (np.linalg.norm(each, axis=-1, keepdims=True) for each in (list(steer.vectors.values()), drawn))
    turned = drawn * wanted / np.where(lengths > 0, lengths, 1)
    return steer.replace(vectors=dict(zip(steer.layers, turned, strict=True)))


def _frame(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """QR with a positive diagonal, without which a Gaussian matrix's frame is not uniformly random."""
    frame, coordinates = np.linalg.qr(columns)
    signs = np.where(np.diag(coordinates) < 0, -1, 1)
    return frame * signs, coordinates * signs[:, None]
