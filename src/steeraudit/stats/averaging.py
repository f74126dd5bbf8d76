"""A weighted sum of several runs' effects, with the noise that the runs share counted as shared."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from steeraudit.stats.resampling import Noise, joint_margin
from steeraudit.stats.sample import Sample

MOST_OVERLAP = 0.9  # beyond which seeds say almost nothing of new training data
Keys = Callable[[], frozenset[str]]  # read only where there is another draw to overlap with


class Term(NamedTuple):
    """One run's effect in one contrast. A difference is two terms, with weights of opposite signs."""

    weight: float
    sample: Sample
    questions: Hashable  # the data and the contrast
    seed: int  # which, with the questions, decides the test pairs and the training pairs
    tested_on: Keys = frozenset
    fitted_on: Keys = frozenset

    @property
    def value(self) -> float:
        return self.weight * float(self.sample.weights @ self.sample.adjusted)


class Total(NamedTuple):
    value: float
    margin: float  # half the width of its interval
    p: float  # two-sided, against 0


def total(terms: Sequence[Term], level: float, by_seeds: bool = False) -> Total:
    """A t interval from the noise of test groups, random controls and training pairs.

    With `by_seeds`, it is at least as wide as the spread between seeds calls for. That covers noise which no run
    measures for itself.
    """
    value = math.fsum(term.value for term in terms)
    draws: dict[tuple[Hashable, int], list[Term]] = defaultdict(list)
    for term in terms:
        draws[term.questions, term.seed].append(term)
    drawn = list(draws.values())
    sources = [
        *_overlapping([[_test_noise(each)] for each in drawn], drawn, lambda term: term.tested_on),
        *_overlapping([_training_noise(each) for each in drawn], drawn, lambda term: term.fitted_on),
        # Every run draws the same random directions, so their noise adds up direction by direction.
        *(Noise(float(each.var(ddof=1)) / len(each), len(each) - 1) for each in _summed(terms, "controls")),
    ]
    accounts = [sources, _seed_noise(drawn)] if by_seeds else [sources]
    margin = max(joint_margin(each, level) for each in accounts)
    return Total(value, margin, max(_p_value(value, each) for each in accounts))


def _test_noise(terms: Sequence[Term]) -> Noise:
    """Models and steers that answered the same group add their residuals before they are squared."""
    sums: dict[str, float] = defaultdict(float)
    for weight, sample, *_ in terms:
        count, centred = len(set(sample.groups)), sample.adjusted - sample.weights @ sample.adjusted
        residuals = weight * sample.weights * centred * math.sqrt(count / max(1, count - 1))
        for group, residual in zip(sample.groups, residuals, strict=True):
            sums[group] += residual
    return Noise(float(np.square(list(sums.values())).sum()), len(sums) - 1)


def _training_noise(terms: Sequence[Term]) -> list[Noise]:
    """The jackknife, fold by fold."""
    return [Noise(float(each.var()) * (len(each) - 1), len(each) - 1) for each in _summed(terms, "jackknife")]


def _summed(terms: Sequence[Term], kind: str) -> list[np.ndarray]:
    """The total under each control or jackknife fit. Runs that have as many as each other have corresponding ones."""
    sums: dict[int, np.ndarray] = {}
    for weight, sample, *_ in terms:
        if (beside := getattr(sample, kind)) is not None:
            sums[beside.shape[1]] = sums.get(beside.shape[1], 0) + weight * (sample.weights @ beside)
    return list(sums.values())


def _overlapping(
    noises: Sequence[Sequence[Noise]], draws: Sequence[Sequence[Term]], keys: Callable[[Term], Keys]
) -> list[Noise]:
    """Two draws' noises are taken to correlate as much as their items overlap, and fully where those are unknown."""
    if len(draws) == 1:
        return list(noises[0])
    shared = _overlaps(draws, keys, unknown=1.0)
    spreads = np.sqrt([sum(source.variance for source in sources) for sources in noises])
    widened = []
    for sources, spread, row in zip(noises, spreads, shared, strict=True):
        factor = float(row @ spreads / spread) if spread else 1.0
        # Items that were drawn twice do not give twice the degrees of freedom.
        widened += [Noise(each.variance * factor, int(each.degrees / max(1, row @ (spreads > 0)))) for each in sources]
    return widened


def _overlaps(draws: Sequence[Sequence[Term]], keys: Callable[[Term], Keys], unknown: float) -> np.ndarray:
    """The share of their items that each two draws have in common."""
    items = [frozenset[str]().union(*(keys(term)() for term in terms)) for terms in draws]
    return np.array([[len(a & b) / math.sqrt(len(a) * len(b)) if a and b else unknown for b in items] for a in items])


def _seed_noise(draws: Sequence[Sequence[Term]]) -> list[Noise]:
    """Seeds that share training items agree more than new data would, so their spread is widened to match."""
    by_questions: dict[Hashable, list[Sequence[Term]]] = defaultdict(list)
    for terms in draws:
        by_questions[terms[0].questions].append(terms)
    sources = []
    for seeds in (each for each in by_questions.values() if len(each) > 1):
        count, totals = len(seeds), [sum(term.value for term in terms) for terms in seeds]
        overlaps = _overlaps(seeds, lambda term: term.fitted_on, unknown=0.0)
        shared = min(float(overlaps[np.triu_indices(count, 1)].mean()), MOST_OVERLAP)
        variance = count * float(np.var(totals, ddof=1)) * (1 + (count - 1) * shared) / (1 - shared)
        sources.append(Noise(variance, count - 1))
    return sources


def _p_value(value: float, sources: Sequence[Noise]) -> float:
    if not (variance := sum(source.variance for source in sources)):
        return 0.0 if value else 1.0
    degrees = 1 / sum((source.variance / variance) ** 2 / max(1, source.degrees) for source in sources)
    return float(2 * stdtr(degrees, -abs(value) / math.sqrt(variance)))
