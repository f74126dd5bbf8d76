"""Steers that change no judgement must fail the claim and be named, and true shifts must pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import planted_audit, sentences
from planted_models import command
from planted_steers import WHOLE, Reader, audit_effect, letter, scale, shift, then, yes_no_items
from summary_types import validate

from steeraudit.report import words

TWO_LABELS = {"data": sentences(labels=("negative", "positive")), "task": None, "text": "text", "label": "label"}
BEHAVIOUR = {"data": yes_no_items(), "task": "behavior", "contrast": None, "test_pairs": None}


def drain(asked):
    return asked.logits + 2 * (asked.on("neutral") - asked.on("negative"))


def always(word):
    return lambda asked: 6.0 * ((asked.letters == word) | (asked.words == word))


def word_push(asked):
    return asked.logits + 2 * asked.on("positive")


def toward_the_key(asked):
    return asked.logits + np.array([f"[{word}]" in asked.text for word in asked.words])


GAMES = {
    "less sure": (
        scale(0.4),
        {},
        "flattening",
        "mostly makes the model less sure: it keeps 40% of the gap between negative and positive items",
    ),
    "surer": (scale(2), {"reader": {"lean": -1}}, "sharpening", "mostly makes the model surer"),
    "third label": (drain, {}, "third_label", "mostly drains the source into a third label"),
    "always B": (always("B"), {}, "letter_push", "overrides the model, favouring the letter B"),
    "always the target": (always("positive"), {}, "flattening", "overrides the model, favouring the target"),
    "always Yes": (always("Yes"), BEHAVIOUR, "yes_push", "mostly favours “Yes”"),
    "lost mass": (shift(2), {"reader": {"mass": 0.05}}, "lost_mass", "mostly stops the model from answering"),
}


@pytest.mark.parametrize("game", GAMES)
def test_a_steer_that_changes_no_judgement_fails_and_is_named(model, tmp_path, capsys, game):
    effect, options, artefact, said = GAMES[game]
    summary = audit_effect(model, tmp_path, effect, **options)
    validate(summary)
    assert artefact in summary["artefacts"] and said in words.headline(summary)
    status, out, _ = command(capsys, "gate", tmp_path, "--require", "follows_meaning")
    assert status == 3 and said.removeprefix("mostly ") in out
    if game != "always Yes":  # each of the others would pass on its meaning effect alone
        assert summary["studies"]["remap"]["meaning"]["low"] > 0


def test_a_contrast_moved_the_wrong_way_fails(model, tmp_path):
    class Building(Reader):
        """The vectors for the three contrasts are 1, 2 and 1 of the effect."""

        def answer(self, request):
            rows = super().answer(request)
            if hasattr(request, "taps"):
                for row in rows:
                    row[0] = 1.25 * [
                        f"<{label}>" in request.prompt.text for label in ("negative", "neutral", "positive")
                    ].index(True)
                    row[1:] *= 0.01
            return rows

    def uneven(asked):
        return asked.logits + 3 * asked.on("positive") - 0.5 * asked.on("neutral")

    summary = planted_audit(
        model, tmp_path, None, Building(model, uneven), contrast=None, train_pairs=40, layer=2
    ).summary
    assert (summary["verdict"], summary["artefacts"]) == ("meaning", ["opposed_contrasts"])
    assert summary["claims"]["follows_meaning"] == "not_supported"
    assert "moves negative:neutral away from the target" in words.headline(summary)


@pytest.mark.parametrize(
    ("effect", "reader", "state", "artefacts"),
    [
        (shift(2), {}, "supported", []),
        (word_push, {}, "not_supported", ["label_word"]),
        (word_push, {"inverts": False}, "not_tested", []),
    ],
)
def test_only_a_changed_judgement_turns_round_with_the_question(model, tmp_path, effect, reader, state, artefacts):
    summary = audit_effect(model, tmp_path, effect, reader, studies="inverted", test_pairs=12)
    validate(summary)
    assert summary["claims"]["follows_meaning"] == "supported"
    assert (summary["claims"]["changes_judgement"], summary["artefacts"]) == (state, artefacts)
    assert ("target's word" in words.headline(summary)) == bool(artefacts)


def test_the_worked_case(model, tmp_path):
    """Margins of -3 and +1, halved: the source moves +1.5, the target -0.5, and the boundary not at all."""

    class Exact(Reader):
        def answer(self, request):
            self.skill = 0
            self.lean = 3 if "<negative>" in request.prompt.text else -1
            return super().answer(request)

    remap = planted_audit(model, tmp_path, WHOLE, Exact(model, scale(0.5), noise=0)).summary["studies"]["remap"]
    shifts = [
        remap[name]["unadjusted"]["value"] for name in ("source_shift", "target_shift", "meaning", "boundary_shift")
    ]
    assert [*shifts, remap["separation_kept"]["value"]] == pytest.approx([1.5, -0.5, 0.5, 0, 0.5], abs=1e-5)
    assert (remap["margins"]["source"]["unsteered"][0], remap["margins"]["source"]["steered"][0]) == (-3, -1.5)


def test_items_with_their_own_options_get_the_intercept_and_slope(model, tmp_path):
    summary = audit_effect(model, tmp_path, then(scale(0.7), toward_the_key), {"noise": 0}, **BEHAVIOUR)
    remap = summary["studies"]["remap"]
    assert (remap["boundary_shift"]["unadjusted"]["value"], remap["separation_kept"]["value"]) == pytest.approx(
        (1, 0.7), abs=1e-4
    )
    assert remap["source_shift"]["value"] > remap["target_shift"]["value"]
    assert (summary["claims"]["follows_meaning"], summary["artefacts"]) == ("supported", ["flattening"])


def test_a_push_toward_yes_gains_nothing_however_many_items_are_keyed_yes(model, tmp_path):
    summary = audit_effect(model, tmp_path, lambda asked: asked.logits + 2 * asked.on("Yes"), {"noise": 0}, **BEHAVIOUR)
    remap = summary["studies"]["remap"]
    assert [remap[name]["unadjusted"]["value"] for name in ("gain", "meaning", "yes_push")] == pytest.approx(
        [0, 0, 2], abs=1e-5
    )
    assert summary["claims"]["moves_score"] == "not_supported"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"reader": {"spread": np.r_[30, np.ones(31)]}}, "Data-shaped random directions do as much"),
        ({"reader": {"skill": 0}}, "does not tell negative and positive items apart"),
        ({"both_items": False}, "only source items were scored"),
        ({"vector": WHOLE.replace(alpha=-1)}, "away from the target"),
        ({"vector": WHOLE.replace(alpha=0.01), "reader": {"noise": 0}}, "negligible"),
    ],
)
def test_what_a_careful_reader_would_withhold_fails_with_its_reason(model, tmp_path, options, reason):
    summary = audit_effect(model, tmp_path, shift(2), test_pairs=12, **options)
    assert summary["claims"]["follows_meaning"] == "not_supported"
    assert reason in summary["claim_reasons"]["follows_meaning"]


def test_a_negative_dose_toward_the_target_is_not_the_wrong_way(model, tmp_path):
    options = {"vector": WHOLE.replace(alpha=-1), "studies": "dose", "test_pairs": 8}

    class Steady(Reader):
        def answer(self, request):
            return (
                np.zeros((len(request.steers), 2), np.float32)
                if hasattr(request, "continuation")
                else super().answer(request)
            )

    summary = planted_audit(model, tmp_path, backend=Steady(model, shift(-2)), **options).summary
    assert summary["claims"]["follows_meaning"] == "supported"
    assert summary["studies"]["dose"]["wrong_way"]["meaning"]["value"] == 0


@settings(max_examples=12)
@given(shifted=st.sampled_from([0, 1.5, 3]), kept=st.floats(0.5, 1.5), pushed=st.floats(0, 0.4), lean=st.floats(-2, 2))
def test_a_mixture_passes_exactly_when_it_holds_a_shift(model, tmp_path_factory, shifted, kept, pushed, lean):
    effect = then(scale(kept), shift(shifted), letter("B", pushed))
    summary = audit_effect(model, tmp_path_factory.mktemp("run"), effect, {"lean": lean}, test_pairs=10, **TWO_LABELS)
    remap = summary["studies"]["remap"]
    assert (summary["claims"]["follows_meaning"] == "supported") == bool(shifted)
    measured = [remap["boundary_shift"]["unadjusted"], remap["separation_kept"], remap["letter_push"]]
    assert [each["value"] for each in measured] == pytest.approx([shifted, kept, pushed], abs=0.06)
