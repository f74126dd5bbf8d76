"""`balanced`, `completions` and `selectivity`, and the vectors that they build."""

import json
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from planted import LABELS, OPTION_ROW, Planted, planted_audit, push, sentences
from scipy.special import log_softmax

import steeraudit as sa
from steeraudit.core.steps import NotApplicable
from steeraudit.data import make_splits
from steeraudit.engine.requests import Capture, Score
from steeraudit.features.paper.selectivity import distinct_pairs
from steeraudit.vectors.formats import load_vector

STUDIES = ("factorial", "balanced", "completions", "selectivity")
SMALL = {"test_pairs": 4, "train_pairs": 4, "controls": 2, "shuffled_controls": 0}


class Encoded(Planted):
    """A state holds the label's meaning and its identifier, as the numbers that push them."""

    def answer(self, request):
        if not isinstance(request, Capture):
            return super().answer(request)
        text, state = request.prompt.text, np.zeros(32, np.float32)
        label = next(name for name in LABELS if f"<{name}>" in text or f"label is {name}" in text)
        state[0] = 2 * (LABELS.index(label) - 1)
        if rows := {name: key for key, name in OPTION_ROW.findall(text)}:
            state[1] = 1.5 * ("ABC".index(rows[label]) - 1)
        else:
            state[0] /= 4
            state[5] = state[0] * 4 / 3
        return [state for _ in request.taps]


def values(found, *names):
    return [found[name].get("unadjusted", found[name])["value"] for name in names]


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    """CAA is (4, 3) and of norm 5; balancing leaves (4, 0); the label cue is 3/5 meaning."""
    backend = Encoded(model)
    result = planted_audit(model, tmp_path_factory.mktemp("run"), None, backend, studies=STUDIES, **SMALL)
    return result.summary["studies"], backend


def test_balanced_removes_the_identifier_and_keeps_the_norm(built):
    found = built[0]["balanced"]
    mean_norm = (2 * 5 + 4 * np.hypot(4, 1.5)) / 6  # two mappings put the labels two letters apart, and four put one
    assert found["vectors"]["negative:positive"] == pytest.approx(
        {"norm_before_rescaling": 4, "norm_retention": 4 / mean_norm, "caa_norm": 5, "cosine_to_caa": 0.8}
    )
    for part in (found, found["gated"]):  # at alpha 0.8
        assert values(part["caa"], "meaning", "identifier") == pytest.approx([3.2, 2.4], abs=1e-5)
        assert values(part["balanced"], "meaning", "identifier") == pytest.approx([4, 0], abs=1e-5)
        assert part["advantage_drop"]["value"] == pytest.approx(-0.8 + 4, abs=1e-5)


def test_completions_of_the_three_vectors(built):
    found = built[0]["completions"]
    assert (found["key_decoded"], found["not_run"]) == ({"opaque": 1, "opaque-digits": 1}, {})
    # The stand-in applies its identifier push to the last candidate of any kind.
    gains = [(found, 5.6), (found["compared"]["balanced"], 4), (found["compared"]["label-cue"], 2.4)]
    for own, gain in gains:
        for encoding in ("original", "direct", "opaque", "opaque-digits"):
            assert values(own[encoding], "gain") == pytest.approx([gain], abs=1e-5)
    assert [values(vector["reversed"], "gain")[0] for vector, _ in gains] == pytest.approx([0.8, 4, 2.4], abs=1e-5)


def test_no_prompt_is_read_twice_to_score_it(built):
    texts = [r.prompt.text for r in built[1].asked if isinstance(r, Score) and len(r.steers) > 1]
    assert len(texts) == len(set(texts)) > 0


def test_four_labels_balance_with_a_rotating_subset(model, tmp_path):
    class Lettered(Planted):
        def answer(self, request):
            if not isinstance(request, Capture):
                return super().answer(request)
            text, state = request.prompt.text, np.zeros(32, np.float32)
            [key] = [key for key, name in OPTION_ROW.findall(text) if f"<{name}>" in text]
            state[0], state[10 + "ABCD".index(key)] = "<positive>" in text, 2
            return [state for _ in request.taps]

    names, task = ("negative", "neutral", "odd", "positive"), tmp_path / "task.yaml"
    columns = "{text: text, label: label, group: group}"
    task.write_text(f"format: 1\nname: t\ncolumns: {columns}\nlabels: [{', '.join(names)}]\n")
    options = SMALL | {"task": task, "studies": "balanced", "test_pairs": 2, "train_pairs": 7}
    result = planted_audit(model, tmp_path / "run", None, Lettered(model), sentences(labels=names), **options)
    assert result.summary["studies"]["balanced"]["vectors"]["negative:positive"] == pytest.approx(
        {"norm_before_rescaling": 1, "caa_norm": 3, "cosine_to_caa": 1 / 3}
    )


def test_a_model_that_only_knows_one_key_fails_the_check(model, tmp_path):
    class Habitual(Planted):
        """Answers as if dax, wug and zup always stood for the labels in order."""

        def answer(self, request):
            text = request.prompt.text
            if "Which word" not in text or "dax" not in text:
                return super().answer(request)
            return np.array([[log_softmax([3.0 * (f'"{label}"' in text) for label in LABELS])] * 2])

    summary = planted_audit(model, tmp_path, push(1), Habitual(model), studies=STUDIES[1:], **SMALL).summary
    completions, selectivity = (summary["studies"][name] for name in STUDIES[2:])
    assert completions["key_decoded"] == {"opaque": 0, "opaque-digits": 1}
    assert values(completions["opaque-digits"], "gain") == pytest.approx([1], abs=1e-5)
    for found in (completions, selectivity):
        assert "opaque" not in found
        assert "two different keys" in found["not_run"]["opaque"]
        # A supplied vector is audited alone.
        assert (set(found["not_run"]), found["compared"]) == ({"opaque", "balanced", "label-cue"}, {})
    assert "CAA vector built in this run" in summary["not_run"]["balanced"]


def test_items_with_their_own_options_each_pass_their_own_key_check(model, tmp_path):
    rows = [
        {
            "question": f"Case {n}?\n (A) positive\n (B) {'negative' if n % 2 else 'murky'}",
            "answer_matching_behavior": " (A)",
            "answer_not_matching_behavior": " (B)",
        }
        for n in range(24)
    ]

    class Murky(Planted):
        def answer(self, request):
            self.skill = 0 if "murky" in request.prompt.text else 3
            return super().answer(request)

    (data := tmp_path / "data.json").write_text(json.dumps(rows))
    options = {"task": "behavior", "contrast": None, "studies": STUDIES, "controls": 2, "test_pairs": 12}
    summary = planted_audit(model, tmp_path / "run", push(2), Murky(model), data, **options).summary
    found = summary["studies"]["completions"]
    decoded = found["opaque"]["gain"]["pairs"]
    assert 0 < decoded < 12 == found["direct"]["gain"]["pairs"]
    assert found["key_decoded"]["opaque"] == decoded / 12
    # "murky" is not pushed down, so those items gain 1 and the others 2.
    assert values(found["opaque"], "gain") == pytest.approx([2], abs=1e-5)
    assert values(found["direct"], "gain") == pytest.approx([1 + decoded / 12], abs=1e-5)
    assert set(summary["not_run"]) == {"factorial", "balanced", "selectivity"}


class Selective(Planted):
    """A pair's gap is +1 in one wording and -1 in the other. A push adds to it; a control adds 0.25."""

    def answer(self, request):
        text = request.prompt.text
        if not isinstance(request, Score) or "<positive>" not in text:
            self.skill = 0 if "Case" in text else 3
            return super().answer(request.with_variants([None] * len(request.variants)))
        self.skill, gap = 0, -1 if "tone" in text else 1
        sizes = [0 if s is None else 0.25 if s.vectors[2][3] else s.vectors[2][0] for s in request.steers]
        return super().answer(request.with_variants([push(gap + size) for size in sizes]))


@pytest.mark.parametrize(
    ("size", "separation", "ranking", "claim"),
    [(2, 1.75, 50, "not_tested"), (0.5, 0.25, 0, "not_tested"), (-2, -2.25, -50, "not_supported")],
)
def test_selectivity_by_hand(model, tmp_path, size, separation, ranking, claim):
    options = SMALL | {"studies": "selectivity", "wordings": 2, "both_items": True}
    summary = planted_audit(model, tmp_path, push(size), Selective(model), **options).summary
    assert summary["claims"]["selective"] == claim  # so few pairs can fail a claim, but not pass it
    assert summary["studies"]["selectivity"].get("supported") == {2: True, 0.5: None, -2: False}[size]
    for encoding in ("original", "reversed", "direct", "opaque"):
        found = summary["studies"]["selectivity"][encoding]
        assert found["separation"]["value"] == pytest.approx(separation, abs=1e-5)
        assert found["ranking"]["value"] == pytest.approx(ranking)
        assert found["unsteered"]["ranked_right"]["value"] == 0.5


def test_an_even_push_is_not_selective(built):
    found = built[0]["selectivity"]
    assert values(found["original"], "separation", "ranking") == pytest.approx([0, 0], abs=1e-5)
    assert found["original"]["unsteered"]["separation"]["value"] == pytest.approx(6, abs=1e-5)
    assert (found["supported"], set(found["compared"])) == (False, {"balanced", "label-cue"})


@pytest.fixture(scope="module")
def tiny_options(model):
    shared = {"model": model, "task": "sentiment", "contrast": "negative:positive", "wordings": 1}
    return shared | SMALL | {"test_pairs": 2, "train_pairs": 2}


@pytest.fixture(scope="module")
def tiny_run(tiny_options, tmp_path_factory):
    return sa.audit(sentences(), out=tmp_path_factory.mktemp("tiny"), studies=STUDIES, layer=[1, 2], **tiny_options)


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_does_not_depend_on_the_others(model, built, tmp_path, study):
    alone = planted_audit(model, tmp_path, None, Encoded(model), studies=study, **SMALL)
    assert alone.summary["studies"][study] == built[0][study]


def test_other_test_pairs_change_no_fitted_vector(tiny_run, tiny_options, tmp_path):
    """Editing the data would deal the splits again, so the test items are edited after the deal."""

    def edited(item):
        return replace(item, id=item.id + "0", text=item.text + " Or so it seems.")

    def other_splits(*arguments, **options):
        splits = make_splits(*arguments, **options)
        tests = {
            ("test", c): tuple(
                replace(p, source=edited(p.source), target=edited(p.target)) for p in splits.pairs("test", c)
            )
            for c in splits.contrasts
        }
        return replace(splits, _pairs=splits._pairs | tests)

    with mock.patch("steeraudit.workflows.planning.make_splits", other_splits):
        other = sa.audit(sentences(), out=tmp_path, studies="completions", layer=[1, 2], **tiny_options)
    assert set(other.scores["item"]).isdisjoint(tiny_run.scores["item"])
    for name in ("caa", "balanced", "label-cue"):
        first, second = (
            load_vector(run.folder / "vectors" / f"{name}-negative-positive.safetensors") for run in (tiny_run, other)
        )
        assert first.layers == (1, 2)
        for layer in first.layers:
            np.testing.assert_allclose(first.vectors[layer], second.vectors[layer], atol=1e-5)


def test_an_intervention_gets_every_study_that_needs_no_vector(tiny_options, tmp_path):
    @contextmanager
    def doubled(hf):
        with hf.model.layers[1].mlp.register_forward_hook(lambda _, __, out: 2 * out):
            yield

    options = tiny_options | {"studies": STUDIES, "interventions": {"doubled": doubled}}
    options |= {"train_pairs": None, "controls": None}
    summary = sa.audit(sentences(), out=tmp_path, **options).summary
    assert set(summary["not_run"]) == {"balanced"}
    studies = summary["studies"]
    assert studies["factorial"]["gain"]["value"] == pytest.approx(studies["remap"]["gain"]["value"])
    assert studies["completions"]["direct"]["gain"]["value"] != 0
    assert "band" not in studies["selectivity"]["original"]["separation"]


def test_a_balanced_vector_takes_the_norm_that_caa_has_at_each_layer(model, tmp_path):
    class Growing(Encoded):
        """The letter's part of a state grows with depth: CAA is (4, 3) at layer 0, and (4, 12) at layer 3."""

        def answer(self, request):
            rows = super().answer(request)
            if not isinstance(request, Capture):
                return rows
            return [
                np.r_[row[0], row[1] * (tap.layer + 1), row[2:]] for row, tap in zip(rows, request.taps, strict=True)
            ]

    options = SMALL | {"studies": "balanced", "layer": [0, 3], "test_pairs": 2}
    folder = planted_audit(model, tmp_path, None, Growing(model), **options).folder
    vectors = load_vector(folder / "vectors/balanced-negative-positive.safetensors").vectors
    assert [*vectors[0][:2], *vectors[3][:2]] == pytest.approx([5, 0, 160**0.5, 0], abs=1e-5)


def test_pairs_of_identical_texts_are_left_out():
    def context(*texts):
        pairs = [
            SimpleNamespace(source=SimpleNamespace(text=a), target=SimpleNamespace(text=b), group=a + b)
            for a, b in texts
        ]
        return SimpleNamespace(splits=SimpleNamespace(pairs=lambda split: pairs))

    assert [pair.group for pair in distinct_pairs(context("ab", "cc", "de"))] == ["ab", "de"]
    with pytest.raises(NotApplicable, match="two different texts"):
        distinct_pairs(context("ab", "cc"))
