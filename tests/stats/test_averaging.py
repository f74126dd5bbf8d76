import numpy as np
import pytest
from scipy import stats
from simulated_comparisons import stands

from steeraudit.stats.averaging import Term, total
from steeraudit.stats.comparisons import paired_difference
from steeraudit.stats.sample import Sample

RANDOM = np.random.default_rng(0)
NAMES, STRATA = np.arange(9).astype(str), np.full(9, "c")


def sample(**beside):
    return Sample(
        STRATA, NAMES, NAMES, RANDOM.normal(size=9), **{k: RANDOM.normal(size=(9, n)) for k, n in beside.items()}
    )


def test_one_difference_is_the_paired_t_test():
    left, right = sample(), sample()
    found, wanted = (
        total([Term(1, left, "d", 0), Term(-1, right, "d", 0)], 0.99),
        stats.ttest_rel(left.values, right.values),
    )
    assert (found.p, found.value + found.margin) == pytest.approx(
        (wanted.pvalue, wanted.confidence_interval(0.99).high)
    )
    left, right = sample(controls=3, jackknife=8), sample(controls=3)
    found = total([Term(1, left, "d", 0), Term(-1, right, "d", 0)], 0.99)
    assert found.value + found.margin == pytest.approx(paired_difference(left, right, 0.99)["high"])


def test_seeds_narrow_an_interval_only_as_far_as_their_items_differ():
    one = sample()

    def margin(*items):
        terms = [Term(0.5, one, "d", seed, lambda each=each: frozenset(each)) for seed, each in enumerate(items)]
        return total(terms, 0.95).margin

    error = stats.sem(one.values)
    assert margin("ab", "ab") == pytest.approx(stats.t.ppf(0.975, 8) * error)
    assert margin("ab", "cd") == pytest.approx(stats.t.ppf(0.975, 16) * error / 2**0.5)
    assert margin("ab", "bc") == pytest.approx(stats.t.ppf(0.975, 10) * error * 0.75**0.5)


def test_the_spread_between_seeds_stands_in_for_missing_refits():
    levels = [1.0, 2.0, 4.0]
    terms = [Term(1 / 3, Sample(STRATA, NAMES, NAMES, np.full(9, each)), "d", n) for n, each in enumerate(levels)]
    assert total(terms, 0.95, by_seeds=True).p == pytest.approx(stats.ttest_1samp(levels, 0).pvalue)


def test_equal_methods_are_seldom_called_different_and_unequal_ones_are():
    random = np.random.default_rng(0)
    assert np.mean([any(stands(random)) for _ in range(200)]) <= 0.05
    assert np.mean([stands(random, lead=2.5)[-1] for _ in range(20)]) >= 0.8
