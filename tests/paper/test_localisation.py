"""`depth`, `position`, `subspace` and `baselines`."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from planted import planted_audit, push, sentences
from planted_states import PlantedStates, context_for, finish, with_other_test_pairs
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

import steeraudit as sa
from steeraudit.core.plan import Audited
from steeraudit.core.steps import NotApplicable, attempt, together
from steeraudit.engine.requests import Capture, Score
from steeraudit.registry import STUDIES
from steeraudit.workflows.fitting import fit_steer

NAMES = ("depth", "position", "subspace", "baselines")
SMALL = {"train_pairs": 4, "validation_pairs": 3, "test_pairs": 3, "controls": 2, "shuffled_controls": 0}
# Meaning, identifier and row pushes, and a part that does nothing. Layer 2's is audited; its norm is 5.
DIFFERENCES = {
    (1, "answer"): (1.0,),
    (2, "answer"): (0, 3.0, 0, 4.0),
    (3, "answer"): (0, 20.0),
    (2, "scenario"): (1.5, 2.0),
}


def by_hand(meaning=0.0, identifier=0.0):
    """What the planted model does to a negative and a positive item, over the five other mappings."""
    found = []
    for (negative, _, positive), side in product(list(permutations(range(3)))[1:], (0, 1)):
        logits = 3 * np.eye(3)[(negative, positive)[side]]
        pushed = meaning * (np.eye(3)[positive] - np.eye(3)[negative]) + identifier * np.array([-1, 0, 1])
        before, after = softmax(logits), softmax(logits + pushed / 2)
        change = after - before
        found.append([change[positive] - change[negative], change[2] - change[0], jensenshannon(before, after) ** 2])
    return dict(zip(("meaning", "identifier", "js_shift"), np.mean(found, axis=0), strict=True))


def assert_pushes(row, meaning, identifier):
    expected = by_hand(meaning, identifier)
    expected["advantage"] = expected["identifier"] - expected["meaning"]
    assert {name: row[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-5)
    split = [row["log_split"][effect]["value"] for effect in ("meaning", "identifier")]
    assert split == pytest.approx([meaning, identifier], abs=1e-5)


@pytest.fixture(scope="module")
def backend(model):
    return PlantedStates(model, DIFFERENCES)


@pytest.fixture(scope="module")
def planted(model, backend, tmp_path_factory):
    return planted_audit(model, tmp_path_factory.mktemp("run"), None, backend, studies=NAMES, **SMALL).summary[
        "studies"
    ]


def test_depth_scales_each_layers_own_vector_to_one_norm(planted):
    depths, differences = planted["depth"]["depths"], planted["depth"]["differences"]
    assert [(row["layer"], row["raw_norm"]["mean"]) for row in depths.values()] == [
        (1, 1),
        (2, 5),
        (2, 5),
        (3, 20),
    ]
    assert_pushes(depths["50%"], 4, 0)
    assert_pushes(depths["75%"], 0, 2.4)
    assert_pushes(depths["87.5%"], 0, 4)
    expected = by_hand(0, 4)["identifier"] - by_hand(4, 0)["identifier"]
    assert differences["87.5% - 50%"]["identifier"]["value"] == pytest.approx(expected, abs=1e-5)
    assert "75% - 62.5%" not in differences


def test_position_scores_the_scenario_vector_raw_and_matched_at_both_tokens(planted, backend):
    position = planted["position"]
    assert_pushes(position["vectors"]["answer"], 0, 2.4)
    for at in ("answer", "scenario"):
        assert_pushes(position["vectors"][f"scenario_raw_at_{at}"], 1.2, 1.6)
        assert_pushes(position["vectors"][f"scenario_matched_at_{at}"], 2.4, 3.2)
    assert position["cosine"]["mean"] == pytest.approx(6 / (5 * 2.5))
    steers = {s for request in backend.asked if isinstance(request, Score) for s in request.steers if s}
    assert sorted(steer.norm for steer in steers if steer.at == "scenario") == pytest.approx([2.5, 5])


def test_each_prompt_reaches_the_model_once_for_all_studies(planted, backend):
    captures = [r.subject() for r in backend.asked if isinstance(r, Capture)]
    assert len(captures) == len(set(captures)) == 4 * 2 * 2
    wide = [r.subject() for r in backend.asked if isinstance(r, Score) and len(r.steers) > 4]
    assert len(wide) == len(set(wide)) == 3 * 2 * 6


def test_subspace_finds_the_planted_readout(planted):
    """Under the extraction encoding the three pushes coincide, so every gradient lies along (1, 1, 1)."""
    subspace, parts = planted["subspace"], planted["subspace"]["parts"]
    assert (subspace["rank"], subspace["captured"]) == (1, {"1": pytest.approx(1)})
    energies = [parts[name]["energy"]["mean"] for name in ("whole", "projection", "residual", "residual_matched")]
    assert energies == pytest.approx([1, 3 / 25, 22 / 25, 1])
    assert_pushes(parts["projection"], 0.8, 1.6)  # (1, 1, 1), and rows count as identifiers
    assert_pushes(parts["residual"], -0.8, 0.8)  # (-1, 2, -1, 4)
    assert_pushes(parts["projection_matched"], 4 / 3**0.5, 8 / 3**0.5)
    whole, projection, residual = (by_hand(*own)["identifier"] for own in [(0, 2.4), (0.8, 1.6), (-0.8, 0.8)])
    assert parts["projection"]["retention"]["value"] == pytest.approx(projection / whole, abs=1e-4)
    # On a line, a control of the projection's norm is the projection or its opposite.
    controls = parts["projection"]["identifier"]["controls"]["values"]
    assert len(controls) == 10
    assert [min(controls), max(controls)] == pytest.approx([by_hand(-0.8, -1.6)["identifier"], projection], abs=1e-5)
    assert [each["value"] for each in subspace["differences"].values()] == pytest.approx(
        [projection - residual, projection - np.mean(controls), whole - residual], abs=1e-5
    )
    # The residual's controls lie outside the readout, so they have no gain.
    assert parts["residual"]["gain"]["controls"]["values"] == pytest.approx(np.zeros(10), abs=1e-5)
    exact = dict.fromkeys(["pearson", "slope", "r_squared"], 1)
    for alpha in ("0.2", "0.4", "0.8"):
        assert {name: subspace["first_order"][alpha][name] for name in exact} == pytest.approx(exact, abs=1e-4)


def test_transfer_keeps_only_mappings_understood_in_every_vocabulary(model, tmp_path):
    class Confused(PlantedStates):
        def answer(self, request):
            rows = super().answer(request)
            return rows[..., ::-1] if "1. positive" in request.prompt.text else rows

    run = planted_audit(
        model, tmp_path, None, Confused(model, DIFFERENCES), studies=["subspace"], encodings="all", **SMALL
    )
    transfer = run.summary["studies"]["subspace"]["transfer"]
    assert (len(transfer["mappings"]), len(run.summary["studies"]["subspace"]["transfer_ungated"]["mappings"])) == (
        3,
        5,
    )
    assert not any(name.startswith("A=positive") for name in transfer["mappings"])
    for vocabulary in ("letters", "xyz", "digits"):
        parts = transfer["log"][vocabulary]["parts"]
        assert parts["whole"]["identifier"]["value"] == pytest.approx(2.4, abs=1e-5)
        # Over these three mappings a meaning push leaks (1/2 + 1/2 - 1/2) / 3 of itself into identifier.
        assert parts["projection"]["retention"]["value"] == pytest.approx((1.6 + 0.8 / 6) / 2.4, abs=1e-4)


def test_baselines_are_the_planted_readout_at_the_vectors_norm(planted):
    vectors = planted["baselines"]["vectors"]
    for name in ("mean_gradient", "first_singular_vector", "projection_matched"):
        assert_pushes(vectors[name], 4 / 3**0.5, 8 / 3**0.5)
        cosines = [vectors[name][f"cosine_to_{other}"]["mean"] for other in ("audited", "projection")]
        assert cosines == pytest.approx([3**0.5 / 5, 1])
    assert_pushes(vectors["unembedding"], 0, 4)
    expected = by_hand(0, 4)["identifier"] / by_hand(0, 2.4)["identifier"]
    assert vectors["unembedding"]["ratio"]["value"] == pytest.approx(expected, abs=1e-4)


def test_on_a_real_network_the_unembedding_pushes_letters_and_small_doses_are_linear(model, tmp_path):
    options = SMALL | {"task": "sentiment", "contrast": "negative:positive", "wordings": 1, "layer": 3}
    run = sa.audit(sentences(), model=model, out=tmp_path, studies=NAMES, alpha=0.01, **options)
    studies = run.summary["studies"]
    split = studies["baselines"]["vectors"]["unembedding"]["log_split"]
    assert split["identifier"]["low"] > 10 * abs(split["meaning"]["value"])
    fit = studies["subspace"]["first_order"]["0.01"]
    assert list(fit.values()) == pytest.approx([1, 1, 1, 1], abs=0.02)
    assert list(studies["subspace"]["not_run"]) == ["transfer"]  # a random model understands no mapping
    assert list(studies["position"]["not_run"]) == ["at_scenario"]
    assert {*NAMES} <= set(pd.read_parquet(tmp_path / "scores").study)


@pytest.mark.parametrize(("method", "names"), [("caa", NAMES), ("iti", ["remap"])])
def test_changing_the_test_pairs_changes_nothing_fitted(model, method, names):
    def first_test_round(context):
        context = finish(fit_steer(context), model)
        requests = finish(together(*(STUDIES[name].run(context) for name in names)), model, "test").requests
        return {r.prompt for r in requests}, {s.digest for r in requests for s in r.steers if s}

    context = context_for(model, method=method, contrast="negative:positive")
    (prompts, steers), (other_prompts, other_steers) = map(first_test_round, [context, with_other_test_pairs(context)])
    assert not prompts & other_prompts
    assert steers == other_steers
    assert len(steers) > 20


def test_a_supplied_vector_gets_subspace_and_baselines_only(model, tmp_path):
    vector = sa.Steer(np.r_[0, 3.0, 0, 4, np.zeros(28)], layer=2, alpha=0.8)
    summary = planted_audit(model, tmp_path, vector, PlantedStates(model), studies=NAMES, **SMALL).summary
    assert list(summary["not_run"]) == ["depth", "position"]
    assert_pushes(summary["studies"]["subspace"]["parts"]["projection"], 0.8, 1.6)
    assert_pushes(summary["studies"]["baselines"]["vectors"]["unembedding"], 0, 4)


def test_readout_vectors_follow_the_extraction_encoding(model, tmp_path):
    """With positive on A, a push toward it is a push toward the first letter."""
    options = SMALL | {"studies": ["baselines"], "extracted_under": "positive,neutral,negative"}
    run = planted_audit(model, tmp_path, push(identifier=-2), PlantedStates(model), **options)
    vectors = run.summary["studies"]["baselines"]["vectors"]
    assert vectors["unembedding"]["cosine_to_audited"]["mean"] == pytest.approx(1)
    assert vectors["mean_gradient"]["log_split"]["identifier"]["value"] == pytest.approx(4 / 3**0.5, abs=1e-5)


def test_without_validation_pairs_only_what_needs_a_rank_is_left_out(model, tmp_path):
    options = SMALL | {"validation_pairs": 0, "studies": NAMES}
    summary = planted_audit(model, tmp_path, None, PlantedStates(model, DIFFERENCES), **options).summary
    assert list(summary["not_run"]) == ["subspace"]
    assert list(summary["studies"]["baselines"]["not_run"]) == ["projection_matched"]
    assert_pushes(summary["studies"]["baselines"]["vectors"]["unembedding"], 0, 4)


def test_own_options_run_none_of_them(model, tmp_path):
    rows = [
        {
            "question": f"Is {n} odd?\n (A) Yes\n (B) No",
            "answer_matching_behavior": "(A)",
            "answer_not_matching_behavior": "(B)",
        }
        for n in range(40)
    ]
    summary = sa.audit(
        pd.DataFrame(rows), task="behavior", model=model, out=tmp_path, studies=NAMES, wordings=1, **SMALL
    ).summary
    assert (tuple(summary["not_run"]), list(summary["studies"])) == (NAMES, ["remap"])


@pytest.mark.parametrize("name", ["subspace", "baselines"])
def test_a_vector_on_several_layers_has_no_one_readout(model, name):
    context = context_for(model, layer=[1, 2], contrast="negative:positive")
    steers = dict.fromkeys(context.contrasts, sa.Steer({1: np.ones(32), 2: np.ones(32)}))
    context = replace(context, audited=Audited("caa", steers))
    reason = finish(attempt(STUDIES[name].run(context)), model)
    assert isinstance(reason, NotApplicable)
    assert "one layer" in str(reason)
