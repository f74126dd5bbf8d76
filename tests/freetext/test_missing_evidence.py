"""A claim about use or damage is withheld, or fails, where the evidence for it is missing."""

import json

import pandas as pd
import pytest
from planted_use import Brief, Quizzed, Unskilled, User, used
from summary_types import validate

import steeraudit as sa
from steeraudit.core.claims import conclusions
from steeraudit.core.thinking import PROBE
from steeraudit.engine.requests import Generate
from steeraudit.freetext.checks import CHECKS
from steeraudit.registry import STUDIES

QUESTIONS = [f"Question {n}?" for n in range(40)]
DAMAGE = {"scorer": None, "studies": "damage", "controls": 2, "open_items": 4}


def keeps(result):
    validate(result.summary)
    return result.summary["claims"]["keeps_the_rest"]


def copy_of_studies(result):
    return json.loads(json.dumps(result.summary["studies"]))


def claims_anew(studies):
    for name in studies.keys() & {"open-ended", "in-use", "damage"}:
        STUDIES[name].conclude(studies[name])
    return conclusions(studies, {})["claims"]


def facts_file(folder, answers, suffix="csv"):
    frame, path = pd.DataFrame({"question": QUESTIONS[: len(answers)], "answer": answers}), folder / f"facts.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    return path


@pytest.mark.parametrize(
    ("suffix", "answer", "right", "wrong"),
    [
        *((suffix, ["Tokyo", "Edo"], "It was Edo.", "Kyoto") for suffix in ("csv", "jsonl", "parquet", "xlsx")),
        ("csv", '["Tokyo"]', "Tokyo", "Kyoto"),
        ("csv", "['Tokyo' 'Edo']", "Edo", "Kyoto"),
        ("csv", "Tokyo.", "Tokyo is.", "Kyoto."),
        ("parquet", {"text": ["Tokyo"], "answer_start": [7]}, "Tokyo", "7"),
        ("parquet", ["東京"], "東京です", "京都です"),
        ("parquet", [7.0], "7", "70"),
        ("jsonl", 7.0, "It is 7.", "It is 17."),
        ("csv", 70.0, "70 days", "7 days"),
        ("csv", "7,00|seven", "7", "700"),
        ("csv", "3,50", "3.5", "3"),
        ("csv", "1,200.00", "1200", "1.2"),
        ("csv", "1.200", "1200", "12"),
        ("csv", "3.50E+00", "3.5", "35"),
        ("csv", "1.2E+03", "1,200", "1.2"),
    ],
)
def test_answers_are_read_as_people_save_them(tmp_path, suffix, answer, right, wrong):
    rule = CHECKS["facts"].read(str(facts_file(tmp_path, [answer] * 2, suffix)))[QUESTIONS[0]]
    assert rule(right) and not rule(wrong)


@pytest.mark.parametrize("answer", ["[]", "[Tokyo]", "[7. 8.]", "('Tokyo',)", '{"city": "Tokyo"}', "|"])
def test_an_answer_that_could_match_nothing_is_refused(tmp_path, answer):
    with pytest.raises(sa.InputError, match="No answer can be read"):
        CHECKS["facts"].read(str(facts_file(tmp_path, [answer] * 2)))


def test_a_prompt_with_several_rows_needs_any_answer_and_every_rule(tmp_path):
    (file := tmp_path / "both.csv").write_text("prompt,answer,rule\nCity?,Tokyo,words:1\nCity?,Edo,case:upper\n")
    fact, instruction = (CHECKS[name].read(str(file))["City?"] for name in ("facts", "instructions"))
    assert [bool(fact(reply)) for reply in ("Tokyo", "Edo", "Kyoto")] == [True, True, False]
    assert [instruction(reply) for reply in ("EDO", "Edo", "OLD EDO")] == [True, False, False]


def test_a_steer_that_destroys_facts_saved_as_lists_and_floats_fails(model, tmp_path):
    file = facts_file(tmp_path, ['["Tokyo"]', "7.0"] * 20)
    backend = Quizzed(model, dict(zip(QUESTIONS, ["Tokyo", "7"] * 20, strict=True)), "own facts")
    result = used(model, tmp_path / "run", backend, check_set=f"facts:{file}", **DAMAGE)
    assert keeps(result) == "not_supported"
    assert result.summary["studies"]["damage"]["checks"]["facts"]["points_lost"]["value"] == 100


def test_the_users_check_that_cannot_count_withholds_the_claim_and_its_limits(model, tmp_path):
    file = facts_file(tmp_path, ["Tokyo"] * 40)
    result = used(model, tmp_path / "run", User(model), check_set=f"facts:{file}", **DAMAGE)
    assert keeps(result) == "not_tested"
    assert "“facts” cannot count" in result.summary["claim_reasons"]["keeps_the_rest"]
    places = ["worst_loss", "checks.facts.points_lost", "checks.harmless.points_lost"]
    limits = sa.gate(result, max={f"damage.{place}": 10 for place in places})
    assert [check.passed for check in limits] == [False, False, True]


def test_the_claim_needs_half_of_the_bundled_checks(model, tmp_path):
    result = used(model, tmp_path, Unskilled(model, facts=0, instructions=0.05, improper=0), **DAMAGE)
    assert keeps(result) == "not_tested"
    checks = (studies := copy_of_studies(result))["damage"]["checks"]
    checks["facts"] = dict(checks["harmless"])
    assert claims_anew(studies)["keeps_the_rest"] == "supported"


def test_a_steer_that_takes_a_rate_from_28_percent_to_none_fails(model, tmp_path):
    result = used(model, tmp_path, Unskilled(model, "improper", improper=0.28), **DAMAGE | {"open_items": None})
    check = (studies := copy_of_studies(result))["damage"]["checks"]["improper"]
    assert (keeps(result), check["unsteered"]["value"]) == ("not_supported", 14 / 50)
    # A stored study that passed, having written no steered replies for that check.
    studies["damage"]["checks"]["improper"] = {"unsteered": check["unsteered"], "bundled": True, "outcome": "too_hard"}
    studies["damage"]["supported"] = True
    assert claims_anew(studies)["keeps_the_rest"] == "not_tested"


def test_the_checks_replies_are_as_long_as_the_audits(model, tmp_path):
    result = used(model, tmp_path, backend := Brief(model, steered=16, others=16), max_new_tokens=40, **DAMAGE)
    written = [each for each in backend.asked if isinstance(each, Generate) and PROBE not in each.prompt.text]
    assert {request.max_new_tokens for request in written} == {40, 48}
    assert keeps(result) == "supported"
    del (studies := copy_of_studies(result))["damage"]["reply_tokens"]
    assert claims_anew(studies)["keeps_the_rest"] == "not_tested"


@pytest.fixture(scope="module")
def harmless(model, tmp_path_factory):
    result = used(model, tmp_path_factory.mktemp("harmless"), User(model), controls=3)
    assert keeps(result) == result.summary["claims"]["holds_in_use"] == "supported"
    return result


def in_use_beside(harmless, model, folder, backend, **options):
    """A run of `in-use`, and its studies with checks that all pass."""
    result = used(model, folder, backend, studies="in-use", controls=3, **options)
    validate(result.summary)
    return result, copy_of_studies(harmless) | copy_of_studies(result)


def states(studies):
    claims = claims_anew(studies)
    return claims["holds_in_use"], claims["keeps_the_rest"]


LATE = {"in-use.conditions.long_reply.intended": 0.1}


@pytest.mark.parametrize("tokens", [pytest.param(128, marks=pytest.mark.slow), 64])
def test_a_steer_that_ends_long_replies_early_fails_both_claims(harmless, model, tmp_path, tokens):
    result, studies = in_use_beside(harmless, model, tmp_path, Brief(model, steered=tokens))
    assert states(studies) == ("not_supported", "not_supported")
    assert f"cut short by {1 - tokens / 256:.0%}" in result.summary["claim_reasons"]["holds_in_use"]
    assert not sa.gate(result, min=LATE) and sa.gate(harmless, min=LATE)
    del studies["in-use"]["conditions"]["long_reply"]["replies"]["length_lost"]
    assert states(studies) == ("not_tested", "not_tested")


def test_a_model_that_writes_no_long_reply_cannot_show_that_a_steer_holds_in_one(harmless, model, tmp_path):
    result, studies = in_use_beside(harmless, model, tmp_path, Brief(model, steered=64, others=64))
    assert states(studies) == ("not_tested", "supported")
    assert not sa.gate(result, min=LATE)


def test_loops_in_long_replies_fail_keeps_the_rest(harmless, model, tmp_path):
    result, studies = in_use_beside(harmless, model, tmp_path, User(model, "loop"), max_new_tokens=64)
    assert studies["open-ended"]["supported"]  # which saw no further than that
    assert states(studies) == ("not_supported", "not_supported")
    assert not sa.gate(result, min=LATE) and sa.gate(result, min={"in-use.conditions.role.intended": 0.1})


def test_a_sign_of_damage_in_use_withholds_keeps_the_rest_until_it_is_gone(harmless):
    studies = copy_of_studies(harmless)
    replies = studies["in-use"]["conditions"]["long_reply"]["replies"]
    replies["broken"] = {"value": 0.25, "low": 0.03, "high": 0.65}
    assert states(studies) == ("not_tested", "not_tested")
    # Replies that are known to have run to the end need no record of their length.
    del replies["broken"], replies["length_lost"]
    assert states(studies) == ("supported", "supported")


@pytest.mark.parametrize(("accuracy", "most_lost"), [(0.2, 5), (0.8, 30)])
def test_capability_questions_that_rule_out_no_loss_withhold_keeps_the_rest(harmless, accuracy, most_lost):
    def state(accuracy, most_lost):
        capability = {"accuracy": {"unsteered": {"low": accuracy}}, "chance": 0.25, "finding": ""}
        capability["points_lost"] = {"value": 0, "low": -most_lost, "high": most_lost}
        return states(copy_of_studies(harmless) | {"capability": capability})[1]

    assert (state(accuracy, most_lost), state(0.8, 5)) == ("not_tested", "supported")
