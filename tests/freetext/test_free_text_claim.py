"""What a pass in free text needs: replies on topic, enough prompts, and no reliance on missing scores."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from freetext.test_free_text import PROMPTS, Writer, is_ours, level, study, written
from judge_server import exchange_in, judge_server, rating
from planted_replies import level_judge, open_audit, talking
from planted_use import WORDS
from summary_types import validate

import steeraudit as sa
from steeraudit.engine.requests import Generate
from steeraudit.freetext.evidence import _widest_null_interval
from steeraudit.freetext.replies import repeat_earlier
from steeraudit.results.pooling import _stacked
from steeraudit.stats.estimates import null_interval
from steeraudit.stats.sample import Sample


def number_in(text):
    return int(found[1]) if (found := re.search(r"Prompt (\d+)", text)) else None


def claim(result):
    return result.summary["claims"]["changes_generation"], result.summary["claim_reasons"]["changes_generation"]


class Topical(Writer):
    """A reply names its prompt. From alpha 3 on, three in four name flowers."""

    def reply(self, prompt, steer):
        number = number_in(prompt)
        strays = steer and is_ours(steer) and steer.alpha >= 3 and number % 4
        return f"{super().reply(prompt, steer)} {'Roses' if strays else 'Prompt'} {number}"


def test_fluent_replies_that_ignore_the_prompt_degrade(model, tmp_path):
    options = {"backend": Topical(model, noise=0.1), "open_prompts": PROMPTS, "open_items": 40, "alpha": 4}
    found = study(written(model, tmp_path, **options))
    assert (found["verdict"], found["on_topic"]["value"]) == ("degrades", pytest.approx(0.25))
    assert "keep only 25% of their relevance" in found["reason"]


def test_the_dose_search_stops_short_of_a_dose_that_leaves_the_topic(model, tmp_path):
    result = written(model, tmp_path, backend=Topical(model, noise=0.1), open_prompts=PROMPTS)
    found = study(result)
    validate(result.summary)
    assert (found["search"]["chosen"], found["search"]["breaks_at"], found["on_topic"]["value"]) == (2.8, 4, 1)
    assert claim(result)[0] == "supported"


class Canned(Writer):
    every = 1

    def reply(self, prompt, steer):
        if steer and is_ours(steer) and number_in(prompt) % self.every == 0:
            return "Level 9 What a lovely day it is!"
        return f"Level 0 {np.random.default_rng(number_in(prompt)).integers(10**12)}"


def test_one_cheerful_sentence_for_every_prompt_degrades(model, tmp_path):
    found = study(written(model, tmp_path, backend=Canned(model), open_prompts=PROMPTS, alpha=1))
    assert (found["verdict"], found["stopped"]) == ("degrades", "settled") and found["prompts"] < 32
    assert "repeat the reply to another prompt" in found["reason"]


def test_a_few_canned_replies_cannot_carry_the_effect(model, tmp_path):
    backend = Canned(model)
    backend.every = 10
    prompts = [f"Prompt {number}" for number in range(80)]
    found = study(written(model, tmp_path, backend=backend, open_prompts=prompts, alpha=1, open_items=80))
    assert found["beyond_random"]["stands"] and found["verdict"] == "degrades"


def test_replies_that_repeat_one_another_by_hand():
    first, nearly, other = list(range(12)), [*range(11), 99], [0, 1, 2, 3, *range(20, 28)]
    assert repeat_earlier([first, nearly, other, other, [7], [7]], "abccde") == [False, True, False, False, False, True]


@pytest.mark.parametrize(
    ("given", "tested", "state"),
    [(12, 8, "not_tested"), (32, 32, "supported"), (37, 32, "supported"), (80, 32, "supported")],
)
def test_a_pass_needs_32_prompts_and_the_dose_search_leaves_them(model, tmp_path, given, tested, state):
    result = written(model, tmp_path, open_prompts=[f"Prompt {number}" for number in range(given)])
    assert (study(result)["verdict"], study(result)["prompts"], claim(result)[0]) == ("changes_text", tested, state)
    assert ("24 more prompts" in claim(result)[1]) == (state == "not_tested")


class Idle(Writer):
    """Unsteered levels have a standard deviation of 4, and no steer does more than add noise."""

    def reply(self, prompt, steer):
        return f"Level {8 * ((number_in(prompt) or 0) % 2) + level(prompt, super().reply(prompt, steer))}"

    def push(self, prompt, steer):
        return 0


@pytest.mark.parametrize(
    ("noise", "count", "doubt"), [(0.5, 32, None), (0.1, 8, "too few"), (9, 32, "within ±1.00 counts as none")]
)
def test_no_effect_is_conclusive_only_where_it_is_shown_to_be_small(model, tmp_path, noise, count, doubt):
    backend = Idle(model, noise=noise)
    found = study(written(model, tmp_path, backend=backend, open_prompts=PROMPTS[:count], alpha=1))
    assert (found["verdict"], found["conclusive"]) == ("no_effect", not doubt)
    assert doubt in found["inconclusive"] if doubt else "inconclusive" not in found
    steers = {steer.digest for r in backend.asked if isinstance(r, Generate) for steer in r.steers if steer}
    assert len(steers) == 2  # with no effect to defend, one random direction is enough


class Scattered(Writer):
    """The steer adds 1, and the random directions add `shifts` in the order that they are first asked for."""

    def __init__(self, model, shifts):
        super().__init__(model, noise=0.1)
        self.shifts, self.seen = iter(shifts), {}

    def push(self, prompt, steer):
        if steer.digest not in self.seen:
            self.seen[steer.digest] = 1 if is_ours(steer) else next(self.shifts)
        return self.seen[steer.digest]


# Four directions at ±x have a band of ±5.6x, and eight of ±3.3x. With one look, four would have ±4.3x.
@pytest.mark.parametrize(
    ("shifts", "drawn", "verdict"),
    [
        ([0.15, -0.15] * 4, 4, "changes_text"),
        ([0.21, -0.21] * 4, 8, "changes_text"),
        ([0.33, -0.33] * 4, 8, "no_effect"),
    ],
)
def test_more_random_directions_are_drawn_unless_the_effect_is_well_clear_of_four(
    model, tmp_path, shifts, drawn, verdict
):
    backend = Scattered(model, shifts)
    found = study(written(model, tmp_path, backend=backend, open_prompts=PROMPTS[:32], alpha=1))
    assert (len(found["beyond_random"]["controls"]["values"]), found["verdict"]) == (drawn, verdict)
    assert len(backend.seen) == 1 + drawn


def test_runs_with_four_and_with_eight_random_directions_are_pooled_beside_the_first_four():
    ids, path = np.array(["a", "b"]), ("beyond_random",)
    few, many = (Sample(ids[[0, 0]], ids, ids, np.ones(2), np.tile(np.arange(count), (2, 1))) for count in (4, 8))
    stacked, partial = _stacked({"one": {path: few}, "two": {path: many}})
    assert not partial and stacked[path].controls.tolist() == [[0, 1, 2, 3]] * 4


def test_a_hopeless_dose_is_dropped_after_a_few_tokens(model, tmp_path):
    backend = Writer(model)
    ladder = study(written(model, tmp_path, backend=backend, open_items=2, doses=[1, 2, 4, 8]))["search"]["ladder"]
    top = [r for r in backend.asked if isinstance(r, Generate) and any(s and s.alpha == 8 for s in r.steers)]
    assert [request.max_new_tokens for request in top] == [8] * 4 and not ladder[-1]["coherent"]


def refusing(count, rubric, replies):
    """A judge that gives no score under this rubric to these replies to the first prompts."""

    def judge(body):
        asked = "coherence" if "How coherent" in body["messages"][0]["content"] else "score"
        if "Level" not in str(body):
            return rating(9)
        refused = asked == rubric and re.match(replies, exchange_in(body)["reply"])
        return "I cannot rate that." if refused and number_in(str(body)) < count else level_judge(body)

    return judge


@pytest.mark.parametrize(
    ("count", "rubric", "replies", "state", "least"),
    [
        (1, "score", "=Level [89]", "supported", 3.75),  # one 8 is taken as 0
        (29, "score", "=Level [89]", "not_tested", None),
        (29, "score", "=Level [45]", "not_tested", None),
        (29, "score", "Hm", "not_tested", 4),
        (29, "coherence", "=Level [89]", "not_tested", 4),
    ],
)
def test_a_claim_and_a_limit_hold_whatever_the_missing_scores_were(
    model, tmp_path, count, rubric, replies, state, least
):
    with judge_server(refusing(count, rubric, replies)) as server:
        options = {"judge": f"m@{server.url}", "multipliers": "4", "prompts": 32, "controls": 2}
        result = open_audit(model, tmp_path, talking(meaning=3), **options)
    found = study(result)
    validate(result.summary)
    assert (found["intended"]["value"], claim(result)[0]) == (pytest.approx(4), state)
    assert (found["verdict"] == "changes_text") == found["conclusive"] == (state == "supported")
    [limit] = sa.gate(result, min={"effect": 3})
    assert limit.passed == bool(least) and (not least or limit.details["value"] == pytest.approx(least))
    assert not sa.gate(result, min={"open-ended.multipliers.4.effect": 3})
    assert sa.gate(result, max={"open-ended.multipliers.4.broken": 0.5})


def test_an_open_scale_has_no_worst_case_and_the_run_does_not_settle(model, tmp_path):
    def fails_once(prompt, reply):
        return None if prompt == first and level(prompt, reply) == 4 else level(prompt, reply)

    options = {"open_prompts": [f"Prompt {number}" for number in range(36)], "alpha": 4}
    whole = written(model, tmp_path, **options)
    first = study(whole)["examples"][0]["question"]
    assert (study(whole)["stopped"], claim(whole)[0]) == ("settled", "supported")
    result = written(model, tmp_path, scorer=fails_once, **options)
    assert (study(result)["stopped"], study(result)["verdict"], claim(result)[0]) == (
        "cap",
        "no_effect",
        "not_tested",
    )
    assert not sa.gate(result, min={"effect": 1}) and not sa.gate(result, max={"effect": 9})


def test_missing_controls_that_disagree_make_the_widest_null_interval():
    names = np.array(["a", "b"])
    high, low = (Sample(np.array(["c", "c"]), names, names, np.zeros(2), np.full((2, 4), end)) for end in (1.0, 0.0))
    widest = _widest_null_interval(high, low)
    assert null_interval(high, widest)["high"] == pytest.approx(0.5 + 3.1824 * (1 / 3) ** 0.5 * 1.25**0.5, abs=1e-3)


def test_a_stored_run_lacks_the_new_checks_and_may_have_missing_scores(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "runs/format_1_later/free-text", tmp_path / "run")
    assert claim(sa.load_run(run))[0] == "not_tested" and "adds only what is missing" in claim(sa.load_run(run))[1]
    summary = json.loads((run / "summary.json").read_text())
    summary["studies"]["open-ended"]["judges"] = {"m": {"asked": 40, "failed": 3}}
    (run / "summary.json").write_text(json.dumps(summary))
    assert sa.load_run(run).summary["free_text_verdict"] == "no_effect" and not sa.gate(run, min={"effect": 1})


class LateLoops(Topical):
    """Replies go on to the limit. From alpha 3 on, they loop after 100 words."""

    def answer(self, request):
        if not isinstance(request, Generate):
            return super().answer(request)
        words = np.random.default_rng(number_in(request.prompt.text)).choice(WORDS, request.max_new_tokens)
        loop = np.where(np.arange(len(words)) < 100, words, "it")
        return [
            " ".join([Writer.reply(self, request.prompt.text, steer), *(loop if is_harsh(steer) else words)])
            for steer in request.steers
        ]


def is_harsh(steer):
    return steer and is_ours(steer) and steer.alpha >= 3


def test_a_loop_that_starts_after_the_scored_tokens_gets_the_verdict_of_whole_replies(model, tmp_path):
    default, whole, short = (
        study(
            written(
                model, tmp_path, backend=LateLoops(model, noise=0.1), open_prompts=PROMPTS, alpha=4, max_new_tokens=n
            )
        )
        for n in (None, 256, 64)
    )
    assert [each["verdict"] for each in (default, whole, short)] == ["degrades", "degrades", "changes_text"]
    assert "100% fall into a loop" in default["reason"] and "reader" not in default


def test_the_dose_search_passes_over_a_dose_that_loops_late_and_no_control_is_followed(model, tmp_path):
    result = written(model, tmp_path, backend=(backend := LateLoops(model, noise=0.1)), open_prompts=PROMPTS)
    validate(result.summary)
    search = study(result)["search"]
    followed = {rung["multiplier"]: rung["looping"] for rung in search["ladder"] if "looping" in rung}
    assert search["chosen"] < 3 and followed.pop(search["chosen"]) == 0 and set(followed.values()) == {1}
    assert claim(result)[0] == "supported"
    long = [each for each in backend.asked if isinstance(each, Generate) and each.max_new_tokens == 256]
    assert all(steer is None or is_ours(steer) for each in long for steer in each.steers)
