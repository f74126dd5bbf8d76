"""A figure of free text has one sign everywhere, and passes no limit where the run cannot trust it."""

import pytest
from freetext.test_free_text import HAPPY, PROMPTS, Writer, level, study, written
from planted_use import User, goodness, used

import steeraudit as sa
from steeraudit.features.compare.rows import Member, contrasts_of, entries_of
from steeraudit.report.free_text_words import asking_sentence
from steeraudit.report.sections.use import in_use

SMALL = {"open_prompts": PROMPTS[:8], "controls": 2}


def passed(result, **limits):
    return [check.passed for check in sa.gate(result, **limits)]


def test_a_run_that_degrades_passes_limits_only_on_its_damage(model, tmp_path):
    result = written(model, tmp_path, alpha=8, instruction="Cheer up.", **SMALL)
    assert (study(result)["verdict"], study(result)["effect"]["low"]) == ("degrades", 8)
    places = ["effect", "intended", "intact", "beyond_asking", "multipliers.8.score", "multipliers.8.effect"]
    names = ["effect", *(f"open-ended.{place}" for place in places)]
    assert not any(passed(result, min=dict.fromkeys(names, 1), max=dict.fromkeys(names, 99)))
    assert sa.gate(result, min={"open-ended.multipliers.8.broken": 0.5, "open-ended.asking.effect": 1})


def test_each_dose_is_trusted_by_its_own_replies(model, tmp_path):
    result = written(model, tmp_path, multipliers=[2, 8], **SMALL)
    assert passed(result, min={f"open-ended.multipliers.{dose}.effect": 1 for dose in (2, 8)}) == [True, False]


def test_a_decrease_has_one_sign_under_each_name(model, tmp_path):
    class Glum(Writer):
        def reply(self, prompt, steer):
            return "Level -5" if "Be glum" in prompt else super().reply(prompt, steer)

    options = {"direction": "decrease", "instruction": "Be glum.", "vector": HAPPY.replace(alpha=-3)}
    result = written(model, tmp_path, backend=Glum(model), **options, **SMALL)
    assert (study(result)["effect"]["value"], study(result)["intended"]["value"]) == (-3, 3)
    said = asking_sentence(study(result))
    assert said == "Simply asking does more than the steer: the steer's change less asking's is +2.00."
    for limit in ({"min": {"effect": 1}}, {"max": {"effect": 1}}):
        [check] = sa.gate(result, **limit)
        assert not check.passed and "effect is -3.000" in check.message.replace("−", "-")
        assert "--min intended=1" in check.message
    assert passed(result, min={"intended": 1}, max={"intended": 2, "effect": -1}) == [True, False, True]
    assert passed(result, max={"effect": -4}) == [False]


def test_asking_whose_replies_are_empty_is_no_match_for_the_steer(model, tmp_path):
    class Silent(Writer):
        def reply(self, prompt, steer):
            return "" if "Be glum" in prompt else super().reply(prompt, steer)

    def gloom(prompt, reply):
        return level(prompt, reply) if reply else 3

    result = written(model, tmp_path, backend=Silent(model), scorer=gloom, instruction="Be glum.", alpha=3, **SMALL)
    assert study(result)["beyond_asking"]["value"] == 0
    said = asking_sentence(study(result))
    assert "cannot be compared" in said and "100% are empty" in said
    limits = {"effect": 1, "open-ended.beyond_asking": -1, "open-ended.asking.effect": 1}
    assert passed(result, min=limits) == [True, False, False]
    _, asking = entries_of(Member(result, "ours"), *contrasts_of(result))
    assert asking.row["free_text"]["value"] == 0


@pytest.fixture(scope="module")
def partly_scored(model, tmp_path_factory):
    def scorer(prompt, reply):
        return None if "at length" in prompt and reply.startswith("good") else goodness(prompt, reply)

    return used(model, tmp_path_factory.mktemp("run"), User(model), scorer=scorer, studies="in-use", controls=2)


def test_a_limit_in_use_needs_every_score(partly_scored):
    limits = {f"in-use.conditions.{name}.intended": 0.05 for name in ("role", "long_reply")}
    assert passed(partly_scored, min=limits) == [True, False]


def test_charts_in_use_say_that_their_changes_are_the_intended_ones(partly_scored):
    section = in_use(partly_scored.summary["studies"]["in-use"], partly_scored.summary)
    assert {chart.axis for [chart] in section.blocks[-1].columns} == {"Intended change in score"}
