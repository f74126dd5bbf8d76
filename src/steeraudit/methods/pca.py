"""The first principal component of the pairs' differences, as repeng's default `pca_diff` builds it."""

from functools import partial

import numpy as np

from steeraudit.core.plan import Method, Plan
from steeraudit.errors import InputError
from steeraudit.methods.directions import at_answer_token

FEWEST_PAIRS = 3  # so that a jackknife fit without one still has a spread


def direction(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The differences are centred, so this is where they vary most, which need not be where they point."""
    differences = targets - sources
    first = np.linalg.svd(differences - differences.mean(axis=0), full_matrices=False)[2][0]
    along = differences @ first
    # Most pairs decide the sign. In a tie their mean does, so that it never rests on the SVD's own.
    return -first if (np.sign(along).sum() or along.sum()) < 0 else first


def check(plan: Plan) -> None:
    for contrast in plan.contrasts:
        if len(plan.splits.pairs("train", contrast)) < FEWEST_PAIRS:
            raise InputError(
                f"pca needs {FEWEST_PAIRS} training pairs of {contrast}. Raise --train-pairs, or add data."
            )


METHOD = Method(partial(at_answer_token, "pca", direction), check=check)
