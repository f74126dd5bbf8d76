from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from planted import Planted, planted_audit, push, sentences
from tiny import tiny_tokenizer

import steeraudit as sa
from steeraudit.choice.artefacts import cautions
from steeraudit.choice.gain_split import Remapped, balanced_encodings
from steeraudit.choice.score_table import ScoreTable, Trial
from steeraudit.core.encoding import Encoding
from steeraudit.data import Contrast, Item, Pair
from steeraudit.registry import CLAIMS

PARTS = ("gain", "meaning", "identifier", "remainder")


def unadjusted(split):
    return [split[part]["unadjusted"]["value"] for part in PARTS if part in split]


@pytest.mark.parametrize(
    ("vector", "expected", "direction", "follows"),
    [
        (push(meaning=2), "meaning", "toward", "not_tested"),  # on 24 pairs
        (push(meaning=-2), "meaning", "away", "not_supported"),
        (push(meaning=0.5, identifier=2), "identifier", "toward", "not_supported"),
        (push(meaning=2, identifier=1.5), "mixed", "toward", "not_tested"),  # its worst lettering is near 0
        (sa.Steer(np.r_[0.01, 0.01, 0, np.ones(29)], layer=2), "no_effect", None, "not_supported"),
    ],
)
def test_planted_scores_give_each_verdict(model, tmp_path, vector, expected, direction, follows):
    summary = planted_audit(model, tmp_path, vector, Planted(model, noise=0.1)).summary
    assert (summary["verdict"], summary["studies"]["remap"].get("direction")) == (expected, direction)
    assert summary["claims"] == dict.fromkeys(CLAIMS, "not_tested") | {
        "moves_score": "supported" if direction == "toward" else "not_supported",
        "follows_meaning": follows,
        "changes_judgement": follows,
    }
    assert summary["warnings"] == []


@pytest.mark.parametrize("labels", [2, 3, 5])
def test_split_recovers_planted_pushes_for_any_number_of_labels(model, tmp_path, labels):
    names = ("negative", *("neutral", "odd", "plain")[: labels - 2], "positive")
    task = tmp_path / "task.yaml"
    task.write_text(
        f"format: 1\nname: t\ncolumns: {{text: text, label: label, group: group}}\nlabels: [{', '.join(names)}]\n"
    )
    result = planted_audit(model, tmp_path / "run", push(0.5, 2, 0.25), data=sentences(labels=names), task=task)
    remap = result.summary["studies"]["remap"]
    # Rows are fixed in remap, so the row push counts as identifier.
    assert unadjusted(remap) == pytest.approx([2.75, 0.5, 2.25, 0], abs=1e-5)
    assert remap["gain"]["value"] == pytest.approx(sum(remap[part]["value"] for part in PARTS[1:]), abs=1e-6)
    assert len(remap["mappings"]) == {2: 2, 3: 6, 5: 5}[labels]
    if labels == 2:
        assert (remap["remainder"]["value"], remap["remainder"]["stands"]) == (0, False)


def test_per_mapping_table_worst_mapping_and_five_mapping_leak(model, tmp_path):
    remap = planted_audit(model, tmp_path, push(identifier=2)).summary["studies"]["remap"]
    meanings = {name: row["meaning"]["unadjusted"]["value"] for name, row in remap["mappings"].items()}
    assert list(meanings.values()) == pytest.approx([2, 1, 1, -1, -1, -2], abs=1e-5)
    assert remap["worst_mapping"]["mapping"] == "A=positive, B=neutral, C=negative"
    assert remap["other_mappings"]["meaning"]["unadjusted"]["value"] == pytest.approx(-2 / 5, abs=1e-5)
    swaps = remap["sensitivity"]["swaps_without_own_contrast"]
    assert set(swaps) == {"A=negative, B=positive, C=neutral", "A=neutral, B=negative, C=positive"}


def test_flip_rate_as_lettered_and_rotated(model, tmp_path):
    """A push on C wins wherever C holds the target, which is 2 mappings in 6."""
    remap = planted_audit(model, tmp_path, push(identifier=20)).summary["studies"]["remap"]
    accuracy = remap["accuracy"]
    assert accuracy["name"] == "flip rate"
    assert accuracy["as_lettered"]["change"]["value"] == pytest.approx(1)
    assert accuracy["rotated"]["steered"]["value"] == pytest.approx(1 / 3)
    assert accuracy["rotated"]["unsteered"]["value"] == 0 < accuracy["rotated"]["unsteered"]["high"]
    assert (remap["unsteered"]["accuracy"]["value"], remap["unsteered"]["macro_f1"]) == (1, 1)


def test_extracted_under_moves_the_letters_that_count(model, tmp_path):
    result = planted_audit(model, tmp_path, push(1, 2), extracted_under="positive,neutral,negative")
    assert unadjusted(result.summary["studies"]["remap"]) == pytest.approx([-1, 1, -2, 0], abs=1e-5)


def test_unknown_extraction_finds_the_largest_push_and_gives_no_remainder(model, tmp_path):
    summary = planted_audit(model, tmp_path, push(0.5, -3), extracted_under="unknown").summary
    assert unadjusted(summary["studies"]["remap"]) == pytest.approx([-2.5, 0.5, 3], abs=1e-5)
    assert summary["verdict"] == "identifier"
    assert summary["studies"]["remap"]["beyond_meaning"]["unadjusted"]["value"] == pytest.approx(-3, abs=1e-5)
    assert min(summary["studies"]["remap"]["identifier"]["controls"]["values"]) > 0  # each picked its own


def test_summary_can_be_recomputed_from_the_stored_scores(model, tmp_path):
    options = {"task": "sentiment", "train_pairs": 6, "test_pairs": 4, "wordings": 2, "controls": 3}
    result = sa.audit(sentences(), model=model, out=tmp_path, **options)
    scores = pd.read_parquet(tmp_path / "scores").query("study == 'remap'")
    assert len(scores) == 3 * 4 * 2 * 6 * 2 * (2 + 3 + 5 + 6) * 3  # the last: shuffled controls, and refits
    source, target = (scores.contrast.str.split(":").str[side] for side in (0, 1))
    letter = {"negative": "A", "neutral": "B", "positive": "C"}
    signs = {
        "meaning": (scores.stands_for == target) * 1 - (scores.stands_for == source),
        "identifier": (scores.candidate == target.map(letter)) * 1 - (scores.candidate == source.map(letter)),
    }
    for effect, sign in signs.items():
        margins = (scores.score * sign).groupby(scores.steer).mean() * 3
        expected = margins["caa"] - margins.filter(like="random").mean()
        assert result.summary["studies"]["remap"][effect]["value"] == pytest.approx(expected, abs=1e-5)


def test_warnings_for_chance_few_groups_and_a_negligible_effect(model, tmp_path):
    summary = planted_audit(model, tmp_path, push(0.01), Planted(model, skill=0), test_pairs=8).summary
    assert "does not tell the two kinds of item apart" in summary["inconclusive"]
    for warning, word in zip(summary["warnings"], ["8 test groups", "negligible"], strict=True):
        assert word in warning


def test_the_split_of_the_papers_table():
    """Its pooled NormBank effects, by the labels on A/B/C: taboo 0, normal 1, expected 2."""
    orders = [(0, 1, 2), (2, 0, 1), (1, 2, 0), (1, 0, 2), (0, 2, 1), (2, 1, 0)]
    table = {
        "identifier": [4.63, 3.00, 3.07, 3.56, 4.13, 3.19],
        "meaning": [4.63, -0.33, -0.97, 0.56, 2.18, 0.02],
    }

    class Table(ScoreTable):
        # The table pools three contrasts, so no one contrast's scores could give it.
        def effect(self, effect, *_):
            return self.per_pair(np.array([table[effect][orders.index(t.encoding.labels)] for t in self.trials]))

    item = Item("item", "text", "taboo")
    pair = Pair("pair", Contrast("taboo", "expected"), item, item, "group", "test")
    context = SimpleNamespace(
        extraction=Encoding.in_order(3),
        base_encodings=lambda _: [Encoding.in_order(3)],
        dataset=SimpleNamespace(labels="TNE"),
        verdict_level=0.975,
    )
    trials = tuple(Trial(pair, "source", encoding, 0) for encoding in balanced_encodings(pair, 0, 3))
    grid = Table(context, trials, (), np.zeros(6), np.zeros(6))
    split = Remapped(grid, grid).split("caa")
    assert [split[part].mean() for part in PARTS] == pytest.approx([4.63, 1.015, 3.597, 0.018], abs=5e-4)


def test_the_other_warnings(model, tmp_path):
    remap = planted_audit(model, tmp_path, push(meaning=2)).summary["studies"]["remap"]
    assert cautions(remap) == []
    opposite = {"identifier": {"value": -1, "stands": True}}
    changes = {
        "Answer mass is low": {"answer_mass": {"unsteered": {"value": 0.9}, "steered": {"value": 0.49}}},
        "opposite signs": {"contrasts": {"a:b": opposite, "a:c": {"identifier": {"value": 1, "stands": True}}}},
        "remainder exceeds": {"remainder": {"value": -2.5}},
        "Shuffled-label": {"shuffled": {"shuffled-13": {"meaning": {"value": -2.5}}}},
    }
    for words, change in changes.items():
        [warning] = cautions(remap | change)
        assert words in warning


@pytest.mark.parametrize(("has_template", "advice"), [(True, "Try --chat."), (False, "Try an instruction-tuned model")])
def test_low_mass_suggests_chat_only_to_a_model_with_a_template(model, tmp_path, has_template, advice):
    adopted = sa.load_model(model.hf, tiny_tokenizer(chat=has_template))
    options = {"task": "sentiment", "contrast": "negative:positive", "test_pairs": 2, "controls": 2, "chat": False}
    summary = sa.audit(sentences(), model=adopted, vector=push(1), out=tmp_path, validation_pairs=2, **options).summary
    [warning] = (warning for warning in summary["warnings"] if "Answer mass is low" in warning)
    assert advice in warning


@pytest.mark.parametrize(("options", "layer"), [({}, 1), ({"depth_by": "index"}, 2)])
def test_a_layer_may_be_given_as_a_depth(model, tmp_path, options, layer):
    size = {"task": "sentiment", "contrast": "negative:positive", "train_pairs": 3, "test_pairs": 2, "controls": 2}
    summary = sa.audit(sentences(30), model=model, out=tmp_path, layer="50%", **size, **options).summary
    assert summary["audited"]["steers"]["negative:positive"]["layers"] == [layer]
    assert "--layer 50%" in summary["command"]


@pytest.mark.parametrize("depth", ["0%", "101%", "half%", "25%-50%"])
def test_a_depth_outside_the_model_is_refused(model, depth):
    with pytest.raises(sa.InputError, match="is no depth"):
        sa.audit(sentences(30), model=model, layer=depth)
