"""Intervals and tests that treat whole groups as the unit."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from steeraudit.stats.sample import Sample

BOOTSTRAP_DRAWS = 5_000
SIGN_FLIPS = 10_000
FEWEST_GROUPS_TO_BOOTSTRAP = 30
DRAWS_AT_ONCE = 500


class Noise(NamedTuple):
    """One source of error in a pooled value."""

    variance: float
    degrees: int


class Resampler:
    """One draw of groups, shared by every contrast, model and encoding."""

    def __init__(self, groups: Iterable[str], seed: int) -> None:
        self.groups = np.unique(np.array(list(groups), dtype=str))
        self.seed = seed

    def interval(self, sample: Sample, values: np.ndarray) -> tuple[float, float]:
        """95%: a percentile bootstrap, or with few groups a t interval."""
        if len(np.unique(sample.groups)) < FEWEST_GROUPS_TO_BOOTSTRAP:
            mean, margin = sample.weights @ values, t_margin(sample, values, 0.95)
            return float(mean - margin), float(mean + margin)
        strata, stratum = np.unique(sample.strata, return_inverse=True)
        cells, count = self._index(sample) * len(strata) + stratum, len(self.groups) * len(strata)
        totals = [
            np.bincount(cells, summed, count).reshape(-1, len(strata))
            for summed in (sample.pair_weights * values, sample.pair_weights)
        ]
        drawn = _product(_counts(len(self.groups), self.seed), np.hstack(totals))
        sums, sizes = drawn[:, : len(strata)], drawn[:, len(strata) :]
        # A draw that misses a stratum altogether averages the others.
        present = (sizes > 0).sum(axis=1)
        means = (sums / np.where(sizes > 0, sizes, 1)).sum(axis=1)[present > 0] / present[present > 0]
        low, high = np.percentile(means, [2.5, 97.5])
        return float(low), float(high)

    def sign_flip_p(self, sample: Sample, values: np.ndarray) -> float:
        parts = np.bincount(self._index(sample), sample.weights * values, len(self.groups))
        flipped, observed = _product(self._signs, parts), parts.sum()
        if not sample.one_sided:
            flipped, observed = np.abs(flipped), abs(observed)
        as_extreme = (flipped >= observed - 1e-12 * np.abs(parts).sum()).sum()
        return float((as_extreme + 1) / (SIGN_FLIPS + 1))

    def _index(self, sample: Sample) -> np.ndarray:
        return np.searchsorted(self.groups, sample.groups)

    @cached_property
    def _signs(self) -> np.ndarray:
        random = np.random.default_rng([self.seed, 2])
        return random.integers(2, size=(SIGN_FLIPS, len(self.groups)), dtype=np.int8) * 2 - 1


@lru_cache(maxsize=4)
def _counts(groups: int, seed: int) -> np.ndarray:
    """How often each draw has each group."""
    random = np.random.default_rng([seed, 1])
    draws = (random.integers(groups, size=groups) for _ in range(BOOTSTRAP_DRAWS))
    return np.array([np.bincount(draw, minlength=groups).astype(np.uint8) for draw in draws])


def _product(draws: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In pieces, so that the draws are never all widened to floats at once."""
    starts = range(0, len(draws), DRAWS_AT_ONCE)
    return np.concatenate([draws[start : start + DRAWS_AT_ONCE].astype(float) @ columns for start in starts])


def t_quantile(degrees: float, level: float, one_sided: bool = False) -> float:
    return float(stdtrit(degrees, level if one_sided else (1 + level) / 2))


def t_margin(sample: Sample, values: np.ndarray, level: float, one_sided: bool = False) -> float:
    """Half the width of the group-level t interval; for one stratum of single pairs, the textbook one."""
    return joint_margin([group_noise(sample, values)], level, one_sided)


def median_influence(values: np.ndarray, weights: np.ndarray, groups: int) -> np.ndarray:
    """For each column of [row, steer]: numbers whose weighted mean is its median, and as noisy (Woodruff 1952)."""
    reach = min(0.25, groups**-0.5)  # two standard errors of a share of a half
    quantiles = np.empty((3, values.shape[1]))
    for column, order in enumerate(np.argsort(values, axis=0).T):
        shares = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        quantiles[:, column] = np.interp([0.5 - reach, 0.5, 0.5 + reach], shares, values[order, column])
    low, median, high = quantiles
    above = np.sign(values - median) / 2
    return median + (above - np.average(above, axis=0, weights=weights)) * (high - low) / (2 * reach)


def group_noise(sample: Sample, values: np.ndarray) -> Noise:
    parts = _group_residuals(sample, values)
    return Noise(float(np.square(parts).sum()), len(parts) - 1)


def _group_residuals(sample: Sample, values: np.ndarray) -> np.ndarray:
    """Each group's part in the error of the pooled value."""
    _, group = np.unique(sample.groups, return_inverse=True)
    residuals, weights = np.empty(len(values)), sample.weights
    for stratum in np.unique(sample.strata):
        inside = sample.strata == stratum
        count = len(np.unique(group[inside]))
        # A stratum of one group has no spread of its own, so its distance from the pooled mean stands in.
        centre = np.average(values[inside], weights=weights[inside]) if count > 1 else weights @ values
        residuals[inside] = (values[inside] - centre) * np.sqrt(count / (count - 1) if count > 1 else 2)
    return np.bincount(group, weights * residuals)


def steer_noise(sample: Sample, adjusted: bool) -> list[Noise]:
    """What more test pairs would not remove: the noise of the controls' mean, and of the training pairs."""
    sources = []
    if adjusted and sample.controls is not None:
        pooled = sample.weights @ sample.controls
        sources.append(Noise(float(pooled.var(ddof=1)) / len(pooled), len(pooled) - 1))
    if sample.jackknife is not None:
        pooled = sample.weights @ sample.jackknife
        sources.append(Noise(float(pooled.var()) * (len(pooled) - 1), len(pooled) - 1))  # the jackknife
    return sources


def joint_margin(sources: Sequence[Noise], level: float, one_sided: bool = False) -> float:
    """Half the width of the t interval of independent sources, with Satterthwaite's degrees of freedom."""
    if not (variance := sum(source.variance for source in sources)):
        return 0.0
    degrees = 1 / sum((source.variance / variance) ** 2 / max(1, source.degrees) for source in sources)
    return t_quantile(degrees, level, one_sided) * float(np.sqrt(variance))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return corrected.tolist()
