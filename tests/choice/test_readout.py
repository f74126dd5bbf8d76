"""The readout's gradients and subspace, and the statistics of the studies that use them."""

import numpy as np
import pytest
from planted_states import context_for, finish
from scipy import stats
from scipy.spatial.distance import jensenshannon
from tiny import naive_scores, random_vector

import steeraudit as sa
from steeraudit.choice.readout import identifier_gradients, readout_pairs, readout_trials
from steeraudit.choice.score_table import Trial
from steeraudit.core.encoding import Encoding
from steeraudit.stats.comparisons import jensen_shannon, prediction_fit, ratio
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.vectors.subspace import Subspace, covariance_draw

STEP = 0.01


def naive(model, context, trial, vectors, alpha=1.0):
    (text, *_), candidates = context.prompter.render(trial.item, trial.encoding)
    steers = [sa.Steer(vector, layer=1, alpha=alpha) for vector in vectors]
    return naive_scores(model.hf, model.tokenizer, [text], candidates, steers)[0]


@pytest.fixture(scope="module")
def context(model):
    return context_for(model, contrast="negative:positive", chat=False)


def test_identifier_gradients_match_finite_differences(model, context):
    trial, way = readout_trials(context, "train")[0], random_vector(2)
    [rows] = finish(identifier_gradients(context, [trial], 1), model)
    ahead, behind = naive(model, context, trial, [STEP * way, -STEP * way])
    slopes = (ahead - behind) / (2 * STEP)
    assert rows @ way == pytest.approx(slopes - slopes[0], rel=0.01)


def test_gradients_refuse_test_pairs(context):
    trial = Trial(context.splits.pairs("test")[0], "source", Encoding.in_order(3), 0)
    with pytest.raises(RuntimeError, match="Test pairs"):
        next(identifier_gradients(context, [trial], 1))


def test_a_supplied_vectors_calibration_groups_are_shared_out(model):
    context = context_for(model, vector=sa.Steer(np.ones(32), 2), contrast="negative:positive", validation_pairs=6)
    fitting, held_out = (readout_pairs(context, split, *context.contrasts) for split in ("train", "validation"))
    assert (len(fitting), len(held_out)) == (4, 2)
    assert {*fitting, *held_out} == set(context.splits.pairs("validation"))


@pytest.mark.parametrize(("spanned", "rank"), [(2, 2), (3, 4), (4, 4), (5, 8), (30, 16)])
def test_rank_is_the_smallest_that_captures_nine_tenths(spanned, rank):
    axes = np.eye(32)
    # Lengths rise while counts fall, so the axes come in this order only if the rows are normalised.
    training = np.repeat(axes * np.arange(1, 33)[:, None] ** 2, np.arange(32, 0, -1), axis=0)
    subspace = Subspace.fit(training, np.r_[7 * axes[:spanned], np.zeros((1, 32))])
    assert subspace.captured == pytest.approx({r: min(1, r / spanned) for r in (2, 4, 8, 16)})
    assert np.abs(subspace.basis) == pytest.approx(axes[:rank])


def test_projection_and_residual_are_orthogonal_and_add_up_to_the_vector():
    gradients = np.random.default_rng(0).normal(size=(3, 32))
    subspace, vector = Subspace.fit(np.tile(gradients, (9, 1)), np.eye(32)), random_vector(3)
    assert subspace.rank == 3  # no direction that the gradients do not span
    assert subspace.projection(vector) + subspace.residual(vector) == pytest.approx(vector)
    assert gradients @ subspace.residual(vector) == pytest.approx(np.zeros(3), abs=1e-9)
    assert subspace.projection(gradients[1]) == pytest.approx(gradients[1])


def test_covariance_draws_have_the_states_covariance():
    states = np.array([[11.0, 2], [13, 3], [12, 7]])
    draws = np.array([covariance_draw(states, seed) for seed in range(4000)])
    assert draws.T @ draws / len(draws) == pytest.approx(np.cov(states.T), rel=0.1, abs=0.1)


def test_jensen_shannon_matches_scipy_and_its_limits():
    first, second = np.random.default_rng(0).dirichlet(np.ones(3), size=(2, 5))
    assert jensen_shannon(first, second) == pytest.approx(jensenshannon(first, second, axis=1) ** 2)
    assert jensen_shannon(np.eye(2), np.array([[1.0, 0], [1, 0]])) == pytest.approx([0, np.log(2)])


def test_prediction_fit_by_hand():
    found = prediction_fit(np.array([1.0, 2, 3]), np.array([2.0, 6, 4]))
    assert found == pytest.approx({"pearson": 0.5, "spearman": 0.5, "slope": 26 / 14, "r_squared": 1 - 18 / 8})
    assert prediction_fit(np.ones(3), np.arange(3.0)) is None


def test_a_ratios_limits_are_where_a_t_test_starts_to_reject():
    random, names = np.random.default_rng(0), np.arange(12).astype(str)
    whole = random.normal(3, 1, 12)
    part = 0.6 * whole + random.normal(0, 0.3, 12)

    def ratio_of(top, bottom):
        samples = [Sample(np.full(12, "c"), names, names, own, kind="level") for own in (top, bottom, top - bottom)]
        return ratio(*(estimate(sample, Resampler(names, 0)) for sample in samples))

    found = ratio_of(part, whole)
    assert found["low"] < found["value"] == pytest.approx(part.mean() / whole.mean())
    for limit in ("low", "high"):
        assert stats.ttest_1samp(part - found[limit] * whole, 0).pvalue == pytest.approx(0.05)
    assert ratio_of(part, whole - whole.mean() + 0.01) is None
