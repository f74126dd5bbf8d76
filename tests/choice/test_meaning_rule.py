"""A small, seeded part of benchmarks/meaning_rule.py, which measures how often the rule errs."""

from collections import Counter

import numpy as np
import pytest
from planted import planted_audit, push
from simulated_steers import FAKES, GOOD, audit

from steeraudit.core.significance import beside
from steeraudit.stats.estimates import significance
from steeraudit.stats.resampling import median_influence
from steeraudit.stats.sample import Sample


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


def standings(size, controls, runs=300):
    """Of an effect that is `size` standard deviations of the random directions, and is itself well measured."""
    random, pairs = np.random.default_rng(0), np.arange(32).astype(str)
    for _ in range(runs):
        drawn = random.normal(size=controls) + random.normal(0, 0.3, (32, controls))
        sample = Sample(np.full(32, "c"), pairs, pairs, size + random.normal(0, 0.3, 32), drawn, adjust=False)
        found = {"value": sample.mean(), "low": sample.mean() - 0.1, "high": sample.mean() + 0.1} | significance(sample)
        yield beside(found, found["band"])


def test_few_random_directions_seldom_rule_out_a_real_effect_and_many_rule_out_chance():
    real, chance = Counter(standings(3, controls=5)), Counter(standings(0.5, controls=20))
    inside_the_interval = real.total() - real["beyond"]
    assert real["chance"] < inside_the_interval / 4 and real["few_controls"] > inside_the_interval / 2
    assert chance["chance"] > 0.95 * chance.total()


@pytest.mark.parametrize("both_items", [False, True])
def test_a_slice_of_three_labels_says_what_it_is_measured_against(model, tmp_path, both_items):
    summary = planted_audit(model, tmp_path, push(identifier=3), test_pairs=8, both_items=both_items).summary
    assert ", against all other labels (" in summary["claim_reasons"]["follows_meaning"]
