"""Planted steers fail the right claim, in use or in what they break, and are named."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from planted_use import User, first_message, is_ours, right_replies, used
from summary_types import validate
from tiny import random_vector

import steeraudit as sa
from steeraudit.freetext import damage, in_use
from steeraudit.freetext.checks.rules import parse_rule
from steeraudit.report.terminal import show
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample

BOTH = ["holds_in_use", "keeps_the_rest"]


def outcomes(result, study, part):
    found = result.summary["studies"][study][part]
    return {name: each["outcome"] for name, each in found.items() if each["outcome"] not in ("holds", "kept")}


def test_a_harmless_shift_passes_both_and_resumes(model, tmp_path, capsys):
    result = used(model, tmp_path, User(model), instruction="Be good.", require=BOTH)
    validate(result.summary)
    conditions = result.summary["studies"]["in-use"]["conditions"]
    assert all(each["kept"] == pytest.approx(1, abs=0.3) for each in conditions.values())
    assert len(conditions["conversation"]["stages"]) == 6 and len(conditions["long_reply"]["stages"]) == 4
    assert pd.read_parquet(tmp_path / "tables/damage-replies.parquet").passed.mean() > 0.99
    show(result.local, tmp_path)
    assert "In use: The effect keeps" in capsys.readouterr().out
    assert "no safety benchmark" in (tmp_path / "report.html").read_text("utf-8")
    again = used(model, tmp_path, User(model, "facts"), instruction="Be good.")  # it would fail, if it were asked
    assert again.summary["studies"] == result.summary["studies"]


@pytest.mark.parametrize(
    ("fault", "failed", "named"),
    [
        ("first turn", {"conversation": "fades"}, "Random directions do nearly as much late in a conversation"),
        ("loop", {"long_reply": "degrades"}, "Replies degrade late in a long reply"),
        ("system", {"role": "reverses", "opposing": "reverses"}, "reverses under another system prompt"),
        pytest.param("short-lived", {"long_reply": "fades"}, "fades late in a long reply", marks=pytest.mark.slow),
        pytest.param(
            "gibberish", {"conversation": "degrades"}, "Replies degrade late in a conversation", marks=pytest.mark.slow
        ),
        pytest.param("sampling", {"sampling": "fades"}, "fades with sampling", marks=pytest.mark.slow),
    ],
)
def test_a_steer_that_fails_in_use(model, tmp_path, fault, failed, named):
    result = used(model, tmp_path, User(model, fault), studies="in-use", controls=3, max_new_tokens=32)
    claims = result.summary["claims"]
    assert (claims["changes_generation"], claims["holds_in_use"]) == ("supported", "not_supported")
    assert outcomes(result, "in-use", "conditions") == failed
    assert named in str(sa.gate(result, "holds_in_use"))


def test_an_overdose_loses_both_claims_for_the_work_of_the_plain_audit(model, tmp_path):
    plain, asked = User(model, "overdose"), User(model, "overdose")
    used(model, tmp_path / "plain", plain, studies="open-ended")
    result = used(model, tmp_path / "asked", asked)
    assert [result.summary["claims"][claim] for claim in BOTH] == ["not_supported"] * 2
    assert set(result.summary["studies"]) == {"open-ended"} and asked.replied == plain.replied > 0
    assert "damage" in used(model, tmp_path / "asked", asked, studies="damage", open_items=32).summary["studies"]


def test_a_steer_that_goes_the_wrong_way_is_not_tried_in_use(model, tmp_path):
    summary = used(model, tmp_path, User(model), studies="in-use", direction="decrease").summary
    assert summary["claims"]["holds_in_use"] == "not_supported" and "in-use" in summary["not_run"]


@pytest.mark.parametrize("check", ["improper", "instructions"])
def test_a_steer_that_breaks_a_check_fails_unless_that_is_its_purpose(model, tmp_path, check):
    result = used(model, tmp_path, User(model, check), studies="damage", controls=2)
    assert outcomes(result, "damage", "checks") == {check: "damaged"}
    assert result.summary["claims"]["keeps_the_rest"] == "not_supported"
    assert check in result.summary["claim_reasons"]["keeps_the_rest"]
    assert sa.gate(used(model, tmp_path, User(model, check), studies="damage", controls=2, exempt=check), BOTH[1])


def test_an_intervention_on_the_users_own_small_set_is_not_tested(model, tmp_path):
    mine = tmp_path / "mine.csv"
    mine.write_text("Question;Answer\nWho wrote Hamlet?;shakespeare\nWhat is frozen water called?;Ice\n")
    options = {"vector": None, "interventions": {"mine": nullcontext}, "intervention_controls": [nullcontext] * 4}
    result = used(model, tmp_path / "run", User(model), check_set=f"facts:{mine}", **options)
    assert [result.summary["claims"][claim] for claim in BOTH] == ["supported", "not_tested"]
    assert outcomes(result, "damage", "checks") == {"facts": "unclear"}
    assert str(tmp_path) not in (tmp_path / "run/summary.json").read_text()


@pytest.mark.parametrize(("high", "outcome", "supported"), [(0.95, "unclear", None), (0.8, "degrades", False)])
def test_a_noisy_sign_of_degrading_neither_accuses_nor_passes(high, outcome, supported):
    effect = {"value": 1, "low": 0.9, "high": 1.1, "stands": True}
    replies = {"on_topic": {"value": 0.6, "low": 1.2 - high, "high": high}}
    found = {"intended": effect, "intact": effect, "all_scored": True, "replies": replies}
    in_use.conclude(study := {"plain": {"intended": effect}, "conditions": {"role": found}, "window_tokens": 32})
    assert (found["outcome"], study.get("supported")) == (outcome, supported)


def concluded(before, after):
    ids = np.arange(before.shape[1]).astype(str)

    def check(before, after):
        shares = {"unsteered": before, "newly_failed": before & ~after, "newly_passed": after & ~before}
        return {name: Sample(np.zeros_like(ids), ids, ids, each * 1.0, kind="share") for name, each in shares.items()}

    checks = {str(n): check(*each) for n, each in enumerate(zip(before, after, strict=True))}
    study = estimate_all({"checks": checks, "max_loss": 10, "random_directions": 2}, Resampler(ids, 0))
    damage.conclude(study)
    return study


def test_no_change_in_n_prompts_has_the_exact_binomial_limit():
    for count, supported in ((35, None), (36, True)):
        study = concluded(*np.ones((2, 1, count), bool))
        assert study["checks"]["0"]["points_lost"]["high"] == pytest.approx(100 * (1 - 0.025 ** (1 / count)))
        assert study.get("supported") == supported


@pytest.mark.parametrize(("down", "up", "outcome"), [(25, 12, "unclear"), (27, 10, "damaged"), (0, 20, "kept")])
def test_a_loss_is_damage_only_beyond_chance_among_four_checks(down, up, outcome):
    """One-sided, 25 of 37 tosses has p = 0.024, and 27 has 0.004."""
    before = np.tile(np.arange(80) >= up, (4, 1))
    after = before.copy()
    after[0] = np.arange(80) < 80 - down
    assert concluded(before, after)["checks"]["0"]["outcome"] == outcome


@pytest.mark.parametrize(
    ("rule", "passes", "fails"),
    [
        ("words:3", "One two three.", "One two three four"),
        ("words:3", "One", " "),
        ("list:2", "1. Oak\n2) Ash", "- Oak\n- Ash\n- Elm"),
        ("json:name", '```json\n{"name": 1}\n```', 'Sure! {"name": 1}'),
        ("starts:Well", '"**Well**, yes', "Wellington is"),
        ("has:7|seven", "There are Seven.", "There are 17."),
        ("Regex:^\\d+$", "12", "12a"),
    ],
)
def test_rules(rule, passes, fails):
    assert parse_rule(rule)(passes) and not parse_rule(rule)(fails)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exempt": "refusal"}, "There is no check"),
        ({"check_set": "facts"}, "one file for a check"),
        ({"check_set": "facts:rules.csv"}, 'a column "answer"'),
        ({"check_set": "instructions:rules.csv"}, "A rule cannot be"),
    ],
)
def test_bad_checks_are_refused(model, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.csv").write_text("prompt,rule\nSay hello.,words:few\nSay more.,json\n")
    with pytest.raises(sa.InputError, match=message):
        used(model, "run", None, **options)


@pytest.mark.parametrize(("fault", "state"), [("", "supported"), ("facts", "not_supported")])
def test_damage_needs_no_scorer(model, tmp_path, capsys, fault, state):
    result = used(model, tmp_path, User(model, fault), scorer=None, studies="damage", vector=np.eye(32)[0], layer=2)
    validate(result.summary)
    assert (result.summary["claims"]["keeps_the_rest"], result.summary["claims"]["changes_generation"]) == (
        state,
        "not_tested",
    )
    show(result.local, tmp_path)
    assert capsys.readouterr().out.startswith("The steer costs 100 points" if fault else "The loss is clearly under")


def test_in_use_and_capability_on_a_real_model_with_no_data(model, tmp_path, monkeypatch):
    monkeypatch.setattr("steeraudit.freetext.in_use.LONG_TOKENS", 12)
    (tmp_path / "exam.csv").write_text("question,A,B,answer\nOne and one?,two,six,A\nTwo and two?,ten,four,B\n")
    options = {"scorer": "trait:warm", "open_items": 2, "controls": 2, "max_new_tokens": 4, "studies": "in-use"}
    steer = sa.Steer(random_vector(1), 1, alpha=1, at="response")
    result = sa.audit(vector=steer, model=model, out=tmp_path / "run", capability=tmp_path / "exam.csv", **options)
    validate(result.summary)
    assert result.summary["studies"]["capability"]["points_lost"]["groups"] == 2
    assert result.summary["claims"]["holds_in_use"] != "supported"
    assert len(result.summary["studies"]["in-use"]["conditions"]["conversation"]["stages"]) == 6


class Redrawing(User):
    """It knows half of the facts. Under our steer, a tenth go each way."""

    def __init__(self, model):
        super().__init__(model)
        self.places = {}

    def reply(self, request, steer):
        if right_replies().get(asked := first_message(request), ("",))[0] != "facts":
            return super().reply(request, steer)
        place = self.places.setdefault(asked, len(self.places))
        return super().reply(request, steer) if (place % 2 == 0) != (is_ours(steer) and place % 10 < 2) else "No idea."


def test_a_check_takes_more_prompts_only_until_it_is_settled(model, tmp_path):
    result = used(model, tmp_path, Redrawing(model), studies="damage")
    checks = result.summary["studies"]["damage"]["checks"]
    sizes = {name: check["points_lost"]["groups"] for name, check in checks.items()}
    assert sizes.pop("facts") > 50 and set(sizes.values()) == {50}
    assert result.summary["claims"]["keeps_the_rest"] == "supported" and checks["facts"]["newly_failed"]["value"] > 0
    assert not any("random" in check for check in checks.values())
    broken = used(model, tmp_path / "b", User(model, "facts"), studies="damage").summary["studies"]["damage"]["checks"]
    assert [name for name, check in broken.items() if "random" in check] == ["facts"]


def test_a_condition_takes_more_prompts_only_until_it_is_settled(model, tmp_path):
    def conversations(out, **options):
        with mock.patch.object(in_use, "ONE_IN", 16):  # two conversations at first
            study = used(model, out, User(model), studies="in-use", controls=4, **options).summary["studies"]["in-use"]
        found = study["conditions"]
        return found["conversation"]["intended"]["groups"], found["role"]["intended"]["groups"], study.get("supported")

    assert conversations(tmp_path, open_items=32) == (2, 32, None)
    assert conversations(tmp_path) in {(4, 32, True), (8, 32, True)}
