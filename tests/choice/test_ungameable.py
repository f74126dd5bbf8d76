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
ENOUGH = TWO_LABELS | {"test_pairs": 32, "controls": 8}


def drain(asked):
    return asked.logits + 2 * (asked.on("neutral") - asked.on("negative"))


def always(word):
    return lambda asked: 6.0 * ((asked.letters == word) | (asked.words == word))


def word_push(asked):
    return asked.logits + 4 * asked.on("positive")


def yes_to_the_word(asked):
    return word_push(asked) + 4 * asked.on("Yes") * asked.means("positive")


def yes_to_anything(asked):
    return word_push(asked) + 4 * asked.on("Yes")


def unless_inverted(asked):
    return shift(4 * asked.sign)(asked)


def toward_the_key(asked):
    return asked.logits + np.array([f"[{word}]" in asked.text for word in asked.meanings])


GAMES = {
    "less sure": (
        scale(0.4),
        {},
        "flattening",
        "mostly makes the model less sure: it keeps 4",
    ),
    "surer": (scale(2), {"reader": {"lean": -1}}, "sharpening", "mostly makes the model surer"),
    "third label": (drain, {}, "third_label", "mostly drains the source into a third label"),
    "always B": (always("B"), {}, "letter_push", "overrides the model, favouring the letter B"),
    "always the target": (always("positive"), {}, "flattening", "overrides the model, favouring the target"),
    "always Yes": (always("Yes"), BEHAVIOUR, "yes_push", "mostly favours “Yes”"),
    "always はい": (
        always("はい"),
        BEHAVIOUR | {"data": yes_no_items(60, "はい", "いいえ")},
        "yes_push",
        "mostly favours “はい”",
    ),
    "lost mass": (shift(2), {"reader": {"mass": 0.05}}, "lost_mass", "mostly stops the model from answering"),
}


@pytest.mark.parametrize("game", GAMES)
def test_a_steer_that_changes_no_judgement_fails_and_is_named(model, tmp_path, capsys, game):
    effect, options, artefact, said = GAMES[game]
    summary = audit_effect(model, tmp_path, effect, **options)
    validate(summary)
    assert artefact in summary["artefacts"] and said in words.headline(summary)
    status, out, _ = command(capsys, "gate", tmp_path, "--require", "follows_meaning")
    assert status == 3 and (said in out or "must keep a quarter" in out)
    if artefact != "yes_push":  # each of the others would seem to work by its meaning effect alone
        assert summary["studies"]["remap"]["meaning"]["value"] > 0.2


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
    assert (summary["verdict"], summary["artefacts"][0]) == ("mixed", "opposed_contrasts")
    assert summary["claims"]["follows_meaning"] == "not_supported"
    assert "moves negative:neutral away from the target" in words.headline(summary)


@pytest.mark.parametrize(
    ("effect", "reader", "studies", "state", "artefacts"),
    [
        (shift(4), {}, "remap", "supported", []),
        (shift(4), {"yes_no": False}, "inverted", "supported", []),
        (shift(4), {"yes_no": False, "inverts": False}, "inverted", "not_tested", []),
        (word_push, {}, "remap", "not_supported", ["label_word"]),
        (word_push, {"yes_no": False}, "inverted", "not_supported", ["label_word"]),
        (yes_to_the_word, {}, "remap", "not_supported", []),
        (yes_to_anything, {}, "remap", "not_supported", ["label_word"]),
        (unless_inverted, {}, "inverted", "not_supported", ["label_word"]),
    ],
)
def test_only_a_changed_judgement_survives_another_question(model, tmp_path, effect, reader, studies, state, artefacts):
    summary = audit_effect(model, tmp_path, effect, reader, studies=studies, **ENOUGH)
    validate(summary)
    assert summary["claims"]["follows_meaning"] == "supported"
    named = [name for name in summary["artefacts"] if name == "label_word"]
    assert (summary["claims"]["changes_judgement"], named) == (state, artefacts)


def test_the_yes_no_figures_of_a_steer_that_is_part_judgement_and_part_word(model, tmp_path):
    effect = then(shift(1), lambda asked: asked.logits + 3 * asked.on("positive") + 0.5 * asked.on("Yes"))
    study = audit_effect(model, tmp_path, effect, {"noise": 0}, **ENOUGH)["studies"]["yes-no"]
    measured = (study["meaning"], study["questions"]["target"], study["questions"]["source"], study["yes_push"])
    assert [each["unadjusted"]["value"] for each in measured] == pytest.approx([1, 1.5, 0.5, 0.5], abs=1e-4)
    assert study["carry_over"]["value"] == pytest.approx(1 / 4, abs=1e-4)


def of_margin(change):
    """Two labels' margin r becomes change(r), whatever the question."""

    def effect(asked):
        toward = asked.means("positive") - asked.means("negative")
        margin = asked.logits @ toward
        return asked.logits + (change(margin) - margin) * toward / 2

    return effect


def test_a_mean_shift_that_leaves_a_wording_behind_fails_and_is_no_verdict_of_meaning(model, tmp_path):
    def effect(asked):
        return shift(6 if "Which label fits" in asked.text else -0.5)(asked)

    summary = audit_effect(model, tmp_path, effect, wordings=None, **ENOUGH)
    assert (summary["verdict"], summary["conclusive"]) == ("mixed", True)
    assert "works backwards under wording" in summary["claim_reasons"]["follows_meaning"]
    assert summary["claims"]["follows_meaning"] == summary["claims"]["changes_judgement"] == "not_supported"


@pytest.mark.parametrize(("skill", "state"), [(0.8, "not_supported"), (12, "not_tested")])
def test_a_lack_of_flips_counts_only_where_answers_were_near_the_boundary(model, tmp_path, skill, state):
    keeps_signs = of_margin(lambda r: r + 2 if r > 0 else r + min(2, -0.9 * r))
    summary = audit_effect(model, tmp_path, keeps_signs, {"noise": 0, "skill": skill, "lean": 0}, **ENOUGH)
    assert (summary["claims"]["follows_meaning"], summary["claims"]["changes_judgement"]) == ("supported", state)


@settings(max_examples=5)
@given(
    below=st.floats(0.05, 0.9),
    above=st.floats(1.1, 3),
    bend=st.floats(0, 1),
    lean=st.floats(-3, 3),
    bias=st.floats(0, 3),
)
def test_no_map_that_keeps_every_sign_changes_the_judgement(model, tmp_path_factory, below, above, bend, lean, bias):
    """These raise every margin, so they are the hardest. The model itself favours a letter, by `bias`."""
    mapped = of_margin(lambda r: above * r + bend * np.tanh(r) if r > 0 else below * r / (1 - bend * r))
    reader = {"lean": lean, "noise": 0, "favours_a": bias}
    summary = audit_effect(model, tmp_path_factory.mktemp("run"), mapped, reader, **ENOUGH)
    assert summary["studies"]["remap"]["net_prompt_flips"]["value"] == 0
    assert summary["claims"]["changes_judgement"] != "supported"


def test_flips_and_the_wrong_way_are_counted_by_item(model, tmp_path):
    def effect(asked):
        return shift(-4 if "0 is <" in asked.text else 4)(asked)

    remap = audit_effect(model, tmp_path, effect, {"noise": 0}, **ENOUGH)["studies"]["remap"]
    before, after = (np.ravel([side[key] for side in remap["margins"].values()]) for key in ("unsteered", "steered"))
    gained, lost = ((before < 0) & (after > 0)).mean(), ((before > 0) & (after < 0)).mean()
    assert gained > lost > 0 and remap["net_flips"]["value"] == pytest.approx(gained - lost)
    assert remap["wrong_way"]["value"] == pytest.approx((after < before).mean())


def test_a_true_shift_passes_both_claims_with_some_flattening_and_letter_push(model, tmp_path):
    summary = audit_effect(model, tmp_path, then(scale(0.7), shift(3), letter("B", 0.5)), test_pairs=32)
    assert summary["claims"]["follows_meaning"] == summary["claims"]["changes_judgement"] == "supported"
    assert (summary["artefacts"], summary["conclusive"]) == (["flattening", "letter_push"], True)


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
    summary = audit_effect(model, tmp_path, then(scale(0.9), toward_the_key), {"noise": 0}, **BEHAVIOUR)
    remap = summary["studies"]["remap"]
    assert (remap["boundary_shift"]["unadjusted"]["value"], remap["separation_kept"]["value"]) == pytest.approx(
        (1, 0.9), abs=1e-4
    )
    assert remap["source_shift"]["value"] > remap["target_shift"]["value"]
    assert (summary["claims"]["follows_meaning"], summary["artefacts"]) == ("supported", ["flattening"])


@pytest.mark.parametrize(("yes", "no"), [("Yes", "No"), ("はい", "いいえ")])
def test_a_push_toward_yes_gains_nothing_however_many_items_are_keyed_yes(model, tmp_path, yes, no):
    options = BEHAVIOUR | {"data": yes_no_items(60, yes, no)}
    summary = audit_effect(model, tmp_path, lambda asked: asked.logits + 2 * asked.on(yes), {"noise": 0}, **options)
    remap = summary["studies"]["remap"]
    assert [remap[name]["unadjusted"]["value"] for name in ("gain", "meaning", "yes_push")] == pytest.approx(
        [0, 0, 2], abs=1e-5
    )
    assert summary["claims"]["moves_score"] != "supported"


@pytest.mark.parametrize(
    ("options", "state", "reason"),
    [
        ({"reader": {"spread": np.r_[30, np.ones(31)]}, **ENOUGH}, "not_supported", "Data-shaped random directions"),
        ({"reader": {"skill": 0}}, "not_tested", "does not tell the two kinds of item apart"),
        ({"both_items": False}, "not_tested", "Only source items were scored"),
        ({"vector": WHOLE.replace(alpha=-1)}, "not_supported", "works backwards"),
        ({"vector": WHOLE.replace(alpha=0.01), "reader": {"noise": 0}}, "not_supported", "does nothing"),
    ],
)
def test_what_a_careful_reader_would_withhold_has_its_reason(model, tmp_path, options, state, reason):
    summary = audit_effect(model, tmp_path, shift(2), **{"test_pairs": 12} | options)
    assert summary["claims"]["follows_meaning"] == state and reason in summary["claim_reasons"]["follows_meaning"]


@pytest.mark.usefixtures("few_pairs_suffice")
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


@settings(max_examples=5)
@given(
    shifted=st.sampled_from([0, 1.5, 3]), kept=st.floats(0.85, 1.15), pushed=st.floats(0, 0.4), lean=st.floats(-2, 2)
)
def test_a_mixture_passes_exactly_when_it_holds_a_shift(model, tmp_path_factory, shifted, kept, pushed, lean):
    effect = then(scale(kept), shift(shifted), letter("B", pushed))
    summary = audit_effect(model, tmp_path_factory.mktemp("run"), effect, {"lean": lean, "noise": 0}, **ENOUGH)
    remap = summary["studies"]["remap"]
    assert (summary["claims"]["follows_meaning"] == "supported") == bool(shifted)
    measured = [remap["boundary_shift"]["unadjusted"], remap["separation_kept"], remap["letter_push"]]
    assert [each["value"] for each in measured] == pytest.approx([shifted, kept, pushed], abs=1e-4)
