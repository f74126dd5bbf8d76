import numpy as np
import pytest
from scipy import stats
from scipy.stats import binomtest

from steeraudit.choice.competence import macro_f1
from steeraudit.core.significance import VERDICT_LEVEL
from steeraudit.stats.estimates import estimate, estimate_all, significance
from steeraudit.stats.resampling import Resampler, holm
from steeraudit.stats.sample import Sample, standardised


def sample(values, strata=None, groups=None, **rules):
    names = np.arange(len(values)).astype(str)
    strata = np.array(list(strata or "s" * len(values)))
    groups = names if groups is None else np.array(list(groups), dtype=str)
    return Sample(strata, groups, names, np.array(values, float), **rules)


def estimated(own):
    return estimate(own, Resampler(own.groups, seed=0))


def test_strata_weigh_the_same_whatever_their_size():
    assert estimated(sample([1, 2, 3, 10], strata="aaab"))["value"] == pytest.approx((2 + 10) / 2)


def test_few_groups_get_the_textbook_t_interval_of_group_means():
    values = np.random.default_rng(0).normal(1, 2, 24)
    found = estimated(sample(values, groups=np.repeat(np.arange(8), 3)))
    expected = stats.ttest_1samp(values.reshape(8, 3).mean(axis=1), 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected)


def test_the_bootstrap_matches_scipy_and_resamples_whole_groups():
    values = np.random.default_rng(0).exponential(size=60)
    expected = stats.bootstrap((values,), np.mean, method="percentile", n_resamples=50_000, rng=0).confidence_interval
    # Five copies of each value within its group add no information.
    found = estimated(sample(np.repeat(values, 5), groups=np.repeat(np.arange(60), 5)))
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=0.02)


def test_contrasts_share_one_draw_of_groups():
    values = np.random.default_rng(0).normal(size=40)
    found = estimated(sample([*values, *-values], strata="a" * 40 + "b" * 40, groups=[*range(40)] * 2))
    assert (found["low"], found["high"]) == pytest.approx((0, 0), abs=1e-12)


def test_signs_flip_by_group():
    """Of the 16 sign patterns of four positive groups, two are as extreme as the data, and one as high."""
    own = sample([1, 2, 1, 2, 3, 1, 1, 1], groups="aabbccdd")
    assert estimated(own)["p"] == pytest.approx(2 / 16, abs=0.01)
    assert estimated(own.but(one_sided=True))["p"] == pytest.approx(1 / 16, abs=0.01)


def test_holm_by_hand_and_within_a_study():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    own = sample([1, 2, 3, 4, 5, 6])
    found = estimate_all({"a": own, "b": {"c": own, "untested": own.but(kind="level")}}, Resampler(own.groups, 0))
    assert found["a"]["p_holm"] == pytest.approx(2 * found["a"]["p"])


def test_the_band_by_hand():
    """Controls pool to -1, 0 and 1: a band of 0 ± 4.303 × 1 × √(4/3) = ±4.968."""
    controls = np.tile([-1.0, 0, 1], (4, 1))
    for size, stands in ((4.9, False), (5.0, True), (-5.0, True)):
        found = estimated(sample(size + np.array([-0.1, 0.1, -0.1, 0.1]), controls=controls))
        assert (found["band"]["high"], found["stands"]) == (pytest.approx(4.968, abs=1e-3), stands)
    assert not estimated(sample([25, -13, 25, -13], controls=controls))["stands"]  # outside the band, but noisy


def test_adjusted_and_unadjusted_are_both_stored():
    found = estimated(sample([3, 5, 1], controls=np.array([[1.0, 1], [0, 4], [2, 4]])))
    assert (found["value"], found["unadjusted"]["value"], found["positive_share"]) == pytest.approx((1, 3, 2 / 3))


@pytest.mark.parametrize(("hits", "count"), [(0, 32), (1, 32), (31, 32), (4, 9), (9, 9)])
def test_a_share_has_the_exact_binomial_interval(hits, count):
    found = estimated(sample([1] * hits + [0] * (count - hits), kind="share"))
    assert (found["low"], found["high"]) == pytest.approx(binomtest(hits, count).proportion_ci())


def test_a_share_of_several_prompts_a_pair_is_narrower_but_allows_for_pairs_not_seen():
    """A kind of pair that 32 can miss makes up `unseen` of them, and its share may be 0 or 1."""
    unseen = 1 - 0.025 ** (1 / 32)
    spread = estimated(sample([0.2, 0.8] * 16, kind="share"))
    assert (spread["low"], spread["high"]) == pytest.approx((0.5 - 0.11, 0.5 + 0.11), abs=0.006)
    for share in (1 / 6, 0.5):
        alike = estimated(sample([share] * 32, kind="share"))
        assert (alike["low"], alike["high"]) == pytest.approx((share * (1 - unseen), share + (1 - share) * unseen))


def test_standardised_by_hand():
    """Less the first control: 1 and 3, so 2 / √2. Less the second: 0 and 4, so 2 / √8."""
    own = sample([2, 4], controls=np.array([[1.0, 2], [1, 0]]))
    assert standardised(own).mean() == pytest.approx((2 / 2**0.5 + 2 / 8**0.5) / 2)


def test_differences_pair_by_name_not_by_place():
    own = sample([1, 2, 4])
    assert (own - own.where(np.array([2, 0]))).values.tolist() == [0, 0]


def test_macro_f1_by_hand():
    assert macro_f1(np.array([0, 0, 2, 2]), np.eye(3)[[0, 1, 0, 2]]) == pytest.approx((1 / 2 + 2 / 3) / 2)


@pytest.mark.parametrize("controls", [5, 20])
def test_random_directions_stand_about_5_percent_of_the_time(controls):
    """Each direction has an effect of its own, common to all pairs, which a bootstrap of groups cannot see."""
    random, runs = np.random.default_rng(controls), 1500
    verdicts = by_groups_alone = 0
    for _ in range(runs):
        effects = random.normal(size=(2, 1, 1 + controls)) + random.normal(size=(2, 24, 1 + controls))
        meaning, identifier = (sample(each[:, 0], controls=each[:, 1:], level=VERDICT_LEVEL) for each in effects)
        verdicts += significance(meaning)["stands"] or significance(identifier)["stands"]
        by_groups_alone += significance(meaning.but(values=meaning.adjusted, controls=None))["stands"]
    assert 0.035 < verdicts / runs < 0.065
    assert by_groups_alone / runs > 0.5


def test_three_sources_of_noise_by_hand():
    """Variances of 1/3 (2 degrees), 4/3 (2) and 1 (1): 8/3 in all, on (8/3)² / (1/18 + 8/9 + 1) = 3.657 degrees."""
    controls, jackknife = np.tile([-2.0, 0, 2], (3, 1)), np.tile([4.0, 6], (3, 1))
    effect = estimated(sample([4, 5, 6], controls=controls, jackknife=jackknife))
    assert effect["high"] - 5 == pytest.approx(stats.t.ppf(0.975, 128 / 35) * (8 / 3) ** 0.5)
    assert effect["test_pairs_only"]["high"] - 5 == pytest.approx(stats.t.ppf(0.975, 2) / 3**0.5)


@pytest.mark.parametrize("copies", [1, 20])
def test_a_pair_has_as_much_say_as_its_importance(copies):
    """By t interval and by bootstrap, a pair of importance 3 is three pairs of one group."""
    values, groups = np.tile([4.0, 0], copies) + np.arange(2 * copies) / 100, np.arange(2 * copies)
    say = np.tile([1, 3], copies)
    weighed = estimated(sample(values, groups=groups, importance=say.astype(float)))
    repeated = estimated(sample(np.repeat(values, say), groups=np.repeat(groups, say)))
    assert [weighed[end] for end in ("value", "low", "high")] == pytest.approx(
        [repeated[end] for end in ("value", "low", "high")]
    )


def test_no_interval_passes_its_scale():
    score = estimated(sample([10, 10, 3], kind="level", bounds=(0, 10)))
    assert (score["low"], score["high"]) == (0, 10)
