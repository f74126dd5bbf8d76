"""How well two raters agree on the same things."""

import numpy as np
from numpy.typing import ArrayLike


def agreement(first: ArrayLike, second: ArrayLike) -> dict[str, float]:
    """Over the things that both scored; NaN is a missing score. A figure that is undefined is left out."""
    from scipy.stats import pearsonr, spearmanr  # slow to import

    both = np.array([first, second], float)
    left, right = both[:, ~np.isnan(both).any(axis=0)]
    figures: dict[str, float] = {"count": len(left)}
    if not len(left):
        return figures
    figures["within_one"] = float(np.mean(np.abs(left - right) <= 1))
    if np.ptp(left) and np.ptp(right):
        figures["pearson"] = float(pearsonr(left, right).statistic)
        figures["spearman"] = float(spearmanr(left, right).statistic)
    # Quadratic-weighted kappa, in a form that also takes the half points of a median or a mean: the squared
    # difference that is seen, against the one expected if the two raters' scores were paired by chance.
    by_chance = left.var() + right.var() + (left.mean() - right.mean()) ** 2
    if np.ptp([left, right]):
        figures["kappa"] = float(1 - np.mean((left - right) ** 2) / by_chance)
    return figures
