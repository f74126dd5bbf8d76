"""Statistics that compare: a paired difference, a ratio of means, a divergence, a prediction's fit, and two raters."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from steeraudit.stats.estimates import EstimateFields
from steeraudit.stats.resampling import group_noise, joint_margin, steer_noise
from steeraudit.stats.sample import Sample
from steeraudit.summary.estimate import Interval


def shared_pairs(one: Sample, other: Sample) -> tuple[Sample, Sample]:
    """Both on the pairs that they have in common, in one order."""
    _, mine, theirs = np.intersect1d(one.pairs, other.pairs, return_indices=True)
    return one.where(mine), other.where(theirs)


def paired_difference(left: Sample, right: Sample, level: float) -> Interval:
    """Of two runs' samples on the same pairs. Matching controls and jackknife fits are paired; others add up."""
    gaps = left.adjusted - right.adjusted
    sources = [group_noise(left, gaps)]
    for kind in ("controls", "jackknife"):
        parts = [part for part in (getattr(left, kind), getattr(right, kind)) if part is not None]
        if len(parts) == 2 and parts[0].shape == parts[1].shape:
            parts = [parts[0] - parts[1]]
        for part in parts:
            sources += steer_noise(left.but(**{"controls": None, "jackknife": None, kind: part}), adjusted=True)
    value, half = float(left.weights @ gaps), joint_margin(sources, level)
    return {"value": value, "low": value - half, "high": value + half}


def ratio(part: EstimateFields, whole: EstimateFields, difference: EstimateFields) -> EstimateFields | None:
    """`part / whole` with Fieller's interval; None where `whole` may be 0, so that any ratio is possible.

    The interval of their paired `difference` gives the covariance, so the estimates alone are enough.
    """
    top, bottom = part["value"], whole["value"]
    top_spread, bottom_spread, apart = (((each["high"] - each["low"]) / 2) ** 2 for each in (part, whole, difference))
    shared = (top_spread + bottom_spread - apart) / 2
    # The ratios r for which the interval of part - r * whole holds 0 lie between the roots of a quadratic.
    square, linear, constant = bottom**2 - bottom_spread, top * bottom - shared, top**2 - top_spread
    if square <= 0:
        return None
    half = math.sqrt(max(0, linear**2 - square * constant))
    return {"value": top / bottom, "low": (linear - half) / square, "high": (linear + half) / square}


def jensen_shannon(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The divergence between each row's two distributions, in nats."""
    # scipy's own returns the square root, which is NaN where rounding takes the divergence below 0.
    middle = (first + second) / 2
    return np.maximum(0, (rel_entr(first, middle) + rel_entr(second, middle)).sum(axis=-1) / 2)


def prediction_fit(predicted: np.ndarray, observed: np.ndarray) -> dict[str, float] | None:
    """None where either does not vary. R² is of the prediction as it stands, so it can be negative."""
    from scipy.stats import spearmanr  # slow to import, and few runs need it

    if not (np.ptp(predicted) and np.ptp(observed)):
        return None
    return {
        "pearson": float(np.corrcoef(predicted, observed)[0, 1]),
        "spearman": float(spearmanr(predicted, observed).statistic),
        "slope": float(predicted @ observed / (predicted @ predicted)),
        "r_squared": float(1 - np.mean((observed - predicted) ** 2) / observed.var()),
    }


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
