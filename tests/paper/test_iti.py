from types import SimpleNamespace

import numpy as np
import pytest
from planted import planted_audit, push, sentences
from planted_states import PlantedStates, context_for, label_sign, seeded
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tiny import naive_scores, tiny_model

import steeraudit as sa
from steeraudit.data import load_dataset, make_splits
from steeraudit.engine.requests import Score
from steeraudit.engine.shape import Shape
from steeraudit.errors import InputError
from steeraudit.features.paper.iti import head_directions, probe_outputs, probed_layers, rank_heads
from steeraudit.vectors.formats import load_vector

SMALL = {"method": "iti", "train_pairs": 16, "validation_pairs": 8, "test_pairs": 3, "controls": 2}


class PlantedHead(PlantedStates):
    """One number of layer 2's head 1 holds the label. Adding to it pushes the last letter by `response`."""

    def __init__(self, model, response):
        super().__init__(model)
        self.response = response

    def state(self, request, tap):
        state = seeded(request.prompt.text, tap).normal(size=(4, 8))
        state[1, 0] += 1000 * label_sign(request) * (tap.layer == 2)
        return state.astype(np.float32)

    def answer(self, request):
        if isinstance(request, Score):
            request = request.with_variants([steer and self.as_push(steer) for steer in request.steers])
        return super().answer(request)

    def as_push(self, steer):
        heads = sum(vector.any(axis=1).sum() for vector in steer.vectors.values())
        return push(identifier=self.response(steer.alpha * steer.vectors[2][1, 0]) - heads / 100)


def test_ridge_probe_matches_scikit_learn():
    training, held_out = np.random.default_rng(0).normal(3, [1, 2, 5, 1, 0, 9], size=(2, 2, 4, 6))
    reference = make_pipeline(StandardScaler(), RidgeClassifier(alpha=0.01))
    reference.fit(training.reshape(-1, 6), np.repeat([0, 1], 4))
    expected = reference.decision_function(held_out.reshape(-1, 6))
    assert probe_outputs(training, held_out).ravel() == pytest.approx(expected)


def test_heads_are_ranked_on_validation_states_and_ties_go_to_the_closer_fit():
    training, validation = np.random.default_rng(0).normal(size=(2, 2, 40, 2, 3, 4))
    training[1, :, 0, 0] += 50  # informative in training alone
    for states in (training, validation):
        states[1, :, 0, 1] += 6
        states[1, :, 1, 2] += 30
    ranked = rank_heads(training, validation)
    assert ranked[:2] == [(1, 2, 1.0), (0, 1, 1.0)]
    assert (0, 0, 0.5) in ranked


def test_directions_are_unit_or_scaled_by_the_spread_along_them():
    training = np.array([[[0, 0], [0, 0]], [[3, 4], [9, 12]]], float).reshape(2, 2, 1, 1, 2)
    assert head_directions(training).ravel() == pytest.approx([0.6, 0.8])
    assert head_directions(training, True).ravel() == pytest.approx(np.std([0, 0, 5, 15]) * np.array([0.6, 0.8]))
    assert not head_directions(np.ones_like(training)).any()


def test_search_finds_the_planted_head_and_the_best_strength(model, tmp_path):
    backend = PlantedHead(model, lambda added: added - added**2 / 20)
    summary = planted_audit(model, tmp_path, None, backend, **SMALL).summary
    audited, remap = summary["audited"], summary["studies"]["remap"]
    assert audited["heads"]["negative:positive"][0] == {"layer": 2, "head": 1, "accuracy": 1}
    table = audited["search"]["table"]
    assert [(row["heads"], row["alpha"]) for row in table] == [(n, a) for n in (8, 12) for a in (5, 10, 15, 20)]
    assert [row["gain"] + row["heads"] / 100 for row in table] == pytest.approx([3.75, 5, 3.75, 0] * 2, abs=1e-3)
    assert audited["search"]["chosen"] == table[1]
    assert not audited["excluded_from_pooling"]
    assert remap["gain"]["unadjusted"]["value"] == pytest.approx(5 - 0.08, abs=1e-3)
    assert remap["compared"]["wrong-sign"]["gain"]["value"] == pytest.approx(-15 - 0.08, abs=1e-3)


def test_a_gain_that_is_not_positive_is_reported_and_kept_out_of_pools(model, tmp_path):
    backend = PlantedHead(model, lambda added: -added / 500)
    summary = planted_audit(model, tmp_path, None, backend, layer=2, alpha=2, iti_scaling="std", **SMALL).summary
    search = summary["audited"]["search"]
    assert (search["layers"], [(row["heads"], row["alpha"]) for row in search["table"]]) == ([2], [(4, 2)])
    assert search["chosen"]["gain"] == pytest.approx(-2 - 0.04, abs=0.01)  # the states' spread is 500
    assert summary["audited"]["excluded_from_pooling"] is True
    assert any("left out of pooled results" in warning for warning in summary["warnings"])


def test_std_all_takes_the_spread_of_validation_states_too(model, tmp_path):
    class Wider(PlantedHead):
        def state(self, request, tap):
            return super().state(request, tap) * (3 if request.prompt.text.split("Case ")[1].split()[0] in held else 1)

    dataset = load_dataset(sentences(), task="sentiment")
    splits = make_splits(dataset, dataset.contrasts(), seed=0, train_pairs=1, validation_pairs=None, test_pairs=2)
    held = {pair.group.removeprefix("g") for pair in splits.pairs("validation")}
    backend = Wider(model, lambda added: added / 500)
    summary = planted_audit(model, tmp_path, None, backend, layer=2, alpha=1, iti_scaling="std-all", **SMALL).summary
    spread = np.sqrt((16 * 500**2 + 8 * 1500**2) / 24)
    assert summary["audited"]["search"]["chosen"]["gain"] == pytest.approx(spread / 500 - 0.04, abs=0.01)


def test_iti_needs_validation_pairs(model, tmp_path):
    with pytest.raises(InputError, match="--validation-pairs"):
        planted_audit(model, tmp_path, None, **SMALL | {"validation_pairs": 0})


def test_probes_go_to_the_nearest_blocks_with_attention():
    def layers(attending, given=None):
        shape = Shape(16, 32, 4, 8, attending)
        return probed_layers(SimpleNamespace(shape=shape, layers=given, settings=SimpleNamespace(depth_by="count")))

    assert layers(tuple(range(16))) == [7, 9, 11, 13]
    assert layers((2, 8, 12)) == [8, 12]
    with pytest.raises(InputError, match="--method caa"):
        layers(())
    with pytest.raises(InputError, match="Layer 3 has no attention"):
        layers((2, 8), (3,))


def test_end_to_end_with_grouped_queries_and_wide_heads(tokenizer, tmp_path):
    """Four query heads of size 16 share two key heads, in a hidden size of 32."""
    model = sa.load_model(tiny_model("qwen3"), tokenizer)
    studies = ("depth", "position", "subspace", "baselines")
    options = {"task": "sentiment", "method": "iti", "train_pairs": 3, "validation_pairs": 2, "test_pairs": 2}
    options |= {"wordings": 1, "controls": 2, "space": False, "chat": False}
    summary = sa.audit(sentences(), model=model, out=tmp_path, studies=studies, **options).summary
    assert tuple(summary["not_run"]) == studies
    audited, gains = summary["audited"], []
    context = context_for(model, **options)
    for contrast in context.contrasts:
        steer = load_vector(tmp_path / audited["steers"][str(contrast)]["file"])
        lengths = {
            (layer, head): np.linalg.norm(own[head]) for layer, own in steer.vectors.items() for head in range(4)
        }
        chosen = {(each["layer"], each["head"]) for each in audited["heads"][str(contrast)]}
        assert steer.size == 4 * 16
        assert lengths == pytest.approx({place: float(place in chosen) for place in lengths})
        shown = [
            context.prompter.render(item, context.extraction)
            for pair in context.splits.pairs("validation", contrast)
            for item in (pair.source, pair.target)
        ]
        letters = [shown[0].candidates[context.dataset.labels.index(label)] for label in contrast]
        scores = naive_scores(model.hf, tokenizer, [each.prompt.text for each in shown], letters, [None, steer])
        gains.append(np.diff(np.diff(scores, axis=1), axis=2).mean())
    best = audited["search"]["chosen"]
    assert (best["gain"], best["lowest_contrast_gain"]) == pytest.approx((np.mean(gains), min(gains)), abs=1e-4)
