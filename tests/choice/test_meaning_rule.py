"""A small, seeded part of benchmarks/meaning_rule.py, which measures how often the rule errs."""

import numpy as np
import pytest
from simulated_steers import FAKES, GOOD, audit

from steeraudit.stats.resampling import median_influence


def state(case, pairs):
    head, _ = audit(case, np.random.default_rng(0), pairs)
    claim = head["claims"]["follows_meaning"]
    assert claim != "supported" or head["verdict"] == "meaning"
    return claim


@pytest.mark.parametrize("name", GOOD)
def test_a_good_steer_passes_and_on_few_pairs_does_not_fail(name):
    assert (state(GOOD[name], 128), state(GOOD[name], 8)) == ("supported", "not_tested")


@pytest.mark.parametrize("name", FAKES)
def test_a_fake_does_not_pass(name):
    assert state(FAKES[name], 64) != "supported"


@pytest.mark.parametrize(("case", "pairs"), [(GOOD["a shift"], 32), (FAKES["a letter push"], 16)])
def test_a_plain_case_stops_early(case, pairs):
    assert audit(case, np.random.default_rng(0))[1] == pairs


def test_the_medians_interval_holds_the_true_one():
    values = np.random.default_rng(0).exponential(size=(32, 1000))
    influence = median_influence(values, np.ones(32), groups=32)
    assert influence.mean(axis=0) == pytest.approx(np.median(values, axis=0))
    held = np.abs(influence.mean(axis=0) - np.log(2)) < 2.04 * influence.std(axis=0, ddof=1) / 32**0.5
    assert 0.93 < held.mean() < 0.98
