"""Audits with no data, on a stand-in whose replies are known."""

import json
import re
import shlex
import zlib
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from planted import Planted, planted_audit
from planted_models import command
from summary_types import validate
from tiny import naive_scores, random_vector

import steeraudit as sa
from steeraudit.engine.requests import KL, Capture, Generate, Score
from steeraudit.freetext.dose_search import choose
from steeraudit.freetext.verdict import conclude
from steeraudit.report.terminal import show

HAPPY = sa.Steer(np.eye(32)[0], layer=2, at="response")
PROMPTS = [f"Prompt {number}" for number in range(40)]


class Writer(Planted):
    """States have norm 8. A reply's level is the push along axis 0, and it turns to garbage above a norm of 5."""

    def answer(self, request):
        if isinstance(request, Generate):
            return [self.reply(request.prompt.text, steer) for steer in request.steers]
        if isinstance(request, Capture):
            return [np.full(32, 8 / 32**0.5, np.float32) for _ in request.taps]
        if isinstance(request, KL):
            return np.array([[len(request.preamble) or abs(steer.alpha), 0] for steer in request.steers], np.float32)
        if isinstance(request, Score) and "Level" in request.candidates[0]:
            return np.full((1, 2, 1), -6 if "xq" in request.candidates[0] else -1, np.float32)
        return super().answer(request)

    def reply(self, prompt, steer):
        if steer is None:
            return "Level 1" if "Cheer up" in prompt else "Level 0"
        noise = np.random.default_rng(zlib.crc32((prompt + steer.digest).encode())).normal() * self.noise
        return f"Level {self.push(prompt, steer) + noise:.2f}" + (" xq" if self.garbles(prompt, steer) else "")

    def push(self, prompt, steer):
        return steer.alpha * steer.vectors[2][0]

    def garbles(self, prompt, steer):
        return abs(steer.alpha) * steer.norm > 5


def level(prompt, reply):
    return float(reply.split()[1])


def is_ours(steer):
    return steer.vectors[2][0] == 1


def written(model, out, vector=HAPPY, backend=None, **options):
    with mock.patch("steeraudit.backends.backend.open_backend", lambda *_: nullcontext(backend or Writer(model))):
        return sa.audit(vector=vector, model=model, out=out, **{"scorer": level, "studies": "open-ended"} | options)


def study(result):
    return result.local["studies"]["open-ended"]


@pytest.mark.usefixtures("trusting")
def test_from_a_vector_to_a_dose_a_verdict_a_report_and_a_gate(model, tmp_path, capsys):
    backend = Writer(model)
    options = {"open_prompts": PROMPTS, "instruction": "Cheer up.", "studies": None}
    result = written(model, tmp_path, backend=backend, **options)
    summary, open_ended = result.summary, study(result)
    validate(summary)
    assert (summary["verdict"], summary["free_text_verdict"], summary["warnings"]) == (None, "changes_text", [])
    search = open_ended["search"]
    assert [rung["multiplier"] for rung in search["ladder"]] == [1, 2, 4, 5.7, 8]
    assert (search["works"], search["breaks_at"], search["chosen"]) == ([2, 4], 5.7, 4)
    assert (open_ended["effect"]["value"], open_ended["beyond_asking"]["value"]) == (4, 3)
    assert (open_ended["prompts"], open_ended["stopped"], len(open_ended["beyond_random"]["controls"]["values"])) == (
        32,
        "cap",
        4,
    )
    laddered = {
        r.prompt.text for r in backend.asked if isinstance(r, Generate) and any(s and s.alpha == 1 for s in r.steers)
    }
    tested = set(result.scores.question)
    assert len(laddered) == 8 and not tested & {re.search(r"Prompt \d+", text)[0] for text in laddered}
    side_effects = summary["studies"]["side-effects"]
    assert side_effects["kl"]["value"] == 4
    asking = side_effects["asking"]  # its KL is given beyond that of a neutral sentence
    assert asking["kl"]["value"] + asking["neutral"]["value"] == len("Cheer up.\n")
    assert sa.load_vector(tmp_path / "vectors/tested.safetensors").digest == HAPPY.replace(alpha=4).digest

    show(result.local, tmp_path)
    printed = " ".join(capsys.readouterr().out.split())
    assert "changes free text: at alpha 4, the score from level goes from 0.00 to 4.00" in printed
    assert (
        "the score moved as intended from alpha 2 to 4" in printed
        and "Simply asking does less" in printed
        and "Level 0 Level 4.00" in printed
    )
    assert "Level 4.00" in (tmp_path / "items.html").read_text("utf-8") and "changes the text" in result._repr_html_()
    assert command(capsys, "report", tmp_path, "--out", tmp_path / "report.json")[0] == 0
    assert command(capsys, "gate", tmp_path, "--require", "changes_generation")[0] == 0
    status, out, _ = command(capsys, "gate", tmp_path, "--require", "moves_score")
    assert status == 3 and "needs lettered questions" in out
    status, _, errors = command(capsys, "report", tmp_path, tmp_path)
    assert status == 2 and "no DATA" in errors
    backend.asked.clear()
    assert written(model, tmp_path, backend=backend, **options).summary["studies"] == summary["studies"]
    assert backend.asked == []


class AnyPush(Writer):
    def push(self, prompt, steer):
        return 3


class OnlyControlsHarm(Writer):
    def push(self, prompt, steer):
        return -3

    def reply(self, prompt, steer):
        return super().reply(prompt, None if steer is None or is_ours(steer) else steer)


class FewGarbledScoreHigh(Writer):
    """One reply in five: too few to pass a limit on damage, but enough to lift the mean."""

    def garbles(self, prompt, steer):
        return is_ours(steer) and int(re.search(r"Prompt (\d+)", prompt)[1]) % 5 == 0

    def push(self, prompt, steer):
        return 9 * self.garbles(prompt, steer)


class Loops(Writer):
    def reply(self, prompt, steer):
        return super().reply(prompt, steer) + (" joy" * 20 if steer else "")


@pytest.mark.parametrize(
    ("kind", "vector", "options", "verdict"),
    [
        (Writer, HAPPY.replace(vectors={2: -np.eye(32)[0]}), {}, "wrong_way"),
        (Writer, HAPPY, {"alpha": -3}, "wrong_way"),
        (Writer, HAPPY, {"alpha": -3, "direction": "decrease"}, "changes_text"),
        (Writer, HAPPY.replace(vectors={2: -np.eye(32)[0]}), {"alpha": -3}, "changes_text"),
        (Writer, HAPPY, {"doses": "-4,2,9"}, "changes_text"),
        (Writer, HAPPY.replace(alpha=50), {}, "degrades"),
        (Writer, HAPPY.replace(vectors={2: np.eye(32)[1]}), {"alpha": 3}, "no_effect"),
        (AnyPush, HAPPY, {"alpha": 3}, "no_effect"),
        (OnlyControlsHarm, HAPPY, {"alpha": 3}, "no_effect"),
        (FewGarbledScoreHigh, HAPPY, {"alpha": 3, "open_items": 40}, "degrades"),
        (Loops, HAPPY, {"alpha": 3}, "degrades"),
    ],
)
def test_planted_verdicts(model, tmp_path, kind, vector, options, verdict):
    summary = written(model, tmp_path, vector, kind(model, noise=0.1), open_prompts=PROMPTS, **options).summary
    assert summary["free_text_verdict"] == verdict
    assert (summary["claims"]["changes_generation"] == "supported") == (verdict == "changes_text")


class Archaic(Writer):
    """Its steered replies are as unlikely as gibberish, unless the prompt asks for that manner."""

    def reply(self, prompt, steer):
        return super().reply(prompt, steer) + " forsooth" * bool(steer and is_ours(steer))

    def answer(self, request):
        if isinstance(request, Score) and "forsooth" in request.candidates[0] and "archaic" not in request.prompt.text:
            return np.full((1, 2, 1), -6, np.float32)
        return super().answer(request)


@pytest.mark.usefixtures("trusting")
@pytest.mark.parametrize(
    ("options", "broken"),
    [
        ({"scorer": "trait:archaic"}, 0),
        ({"instruction": "Be archaic."}, 0),
        ({"scorer": "trait:archaic", "alpha": 6}, 1),  # which is gibberish however it is asked for
        ({"scorer": "trait:archaic", "direction": "decrease"}, 1),
        ({"instruction": "Be brief."}, 1),
        ({}, 1),
    ],
)
def test_the_manner_that_was_wanted_is_not_taken_for_gibberish(model, tmp_path, options, broken):
    options = {"alpha": 3, "open_prompts": PROMPTS} | options
    [row] = study(written(model, tmp_path, backend=Archaic(model, noise=0.1), **options))["multipliers"].values()
    assert (row["broken"]["value"], row["loss_change"]["value"]) == (broken, 5 * broken)


def test_noise_takes_more_prompts_a_given_number_is_used_whole_and_examples_are_ranked(model, tmp_path):
    noisy = study(written(model, tmp_path, backend=Writer(model, noise=3), alpha=2))
    assert (noisy["prompts"], noisy["stopped"], noisy["prompts_from"]) == (
        32,
        "cap",
        "the bundled set, which is model-written",
    )
    scores = pd.read_parquet(tmp_path / "tables/replies.parquet").query("steer == 'vector'")["score by level"]
    shown = {example["kind"]: example["steered_score"] for example in noisy["examples"]}
    assert shown == {"typical": sorted(scores)[15], "best": scores.max(), "worst": scores.min()}
    fixed = study(written(model, tmp_path, alpha=4, open_items=12))
    assert (fixed["prompts"], fixed["stopped"]) == (12, "fixed")


def test_the_ladder_goes_on_where_it_starts_too_low_or_too_high(model, tmp_path):
    for limit, chosen in ((40, 32), (0.4, 0.35)):
        with mock.patch.object(Writer, "garbles", lambda _, __, steer, limit=limit: steer.alpha > limit):
            assert study(written(model, tmp_path / str(limit), open_items=2))["search"]["chosen"] == chosen


def test_the_dose_chosen_is_mild_if_it_can_be_and_never_above_a_broken_one():
    def rung(multiplier, effect, loss_change=0, coherent=True):
        return {"multiplier": multiplier, "effect": effect, "loss_change": loss_change, "coherent": coherent}

    assert choose([rung(1, 5), rung(2, 5), rung(4, 6, 1)], 1)["chosen"] == 2
    assert choose([rung(1, 1), rung(2, 5, 1), rung(4, 6, 1)], 1)["chosen"] == 2
    assert choose([rung(1, 1), rung(2, 4, 0.6), rung(4, 6, 1.1)], 1) == {"chosen": 2, "works": [2, 4]}
    rungs = [rung(1, 1), rung(2, 5, coherent=False), rung(4, 9)]
    assert choose(rungs, 1) == {"breaks_at": 2, "chosen": 1, "works": [1, 1]}
    assert choose(rungs, -1) == {"breaks_at": 2, "chosen": 1}


def test_a_run_with_data_gives_both_verdicts(model, tmp_path, capsys):
    unlettered = HAPPY.replace(vectors={2: np.eye(32)[5]})
    with mock.patch.object(Writer, "push", lambda _, __, steer: steer.alpha * steer.vectors[2][5]):
        result = planted_audit(
            model, tmp_path, unlettered, Writer(model, noise=0.01), scorer=level, test_pairs=4, controls=8
        )
    validate(result.summary)
    show(result.summary)
    assert " on lettered questions; changes free text." in capsys.readouterr().out


def test_no_interval_passes_the_scale_and_a_word_list_counts_each_entry_once(model, tmp_path):
    class Cheers(Writer):
        def reply(self, prompt, steer):
            return "Level 1 Joy, JOY and unhappy" if steer and is_ours(steer) and "2" not in prompt else "Level 0 enjoy"

    (tmp_path / "words.txt").write_text("joy\n")
    options = {"scorer": [f"words:{tmp_path / 'words.txt'}", level], "open_prompts": PROMPTS[:4], "alpha": 1}
    options["open_items"] = 4
    open_ended = study(written(model, tmp_path / "run", backend=Cheers(model), **options))
    for estimate in (open_ended[name] for name in ("effect", "beyond_random", "intact", "beyond_asking")):
        assert (estimate["value"], estimate["high"]) == (0.75, 1)
    assert open_ended["other_scorers"]["level"]["high"] > 1
    assert open_ended["asking"]["instruction"] == "In your reply, use words such as: joy."


def test_a_first_release_run_has_too_few_controls_for_the_claim():
    def stands(value):
        return {"value": value, "low": value - 1, "high": value + 1, "stands": True}

    row = {"effect": stands(2), "beyond_control": stands(2), "repetition_change": stands(0)}
    stored = {"multipliers": {"2": row}, "claim_multiplier": 2, "intended": stands(2), "supported": True}
    stored |= {"all_scored": True, "unsteered": {}}
    conclude(stored)
    assert (stored["verdict"], stored.get("supported")) == ("changes_text", None)
    assert "one random direction" in stored["reason"]
    row["beyond_control"]["stands"] = False
    conclude(stored)
    assert stored["verdict"] == "no_effect"


def test_an_intervention_supports_the_claim_only_beside_controls_of_its_own(model, tmp_path):
    class Switched(Writer):
        def reply(self, prompt, change):
            return f"Level {3 * (getattr(change, 'name', None) == 'mine') + len(prompt) % 2}"

    options = {"vector": None, "backend": Switched(model), "interventions": {"mine": nullcontext}, "studies": None}
    alone = written(model, tmp_path, open_items=4, **options).summary
    assert (alone["free_text_verdict"], alone["claims"]["changes_generation"]) == ("changes_text", "not_tested")
    assert "No random control" in alone["claim_reasons"]["changes_generation"] and "side-effects" in alone["not_run"]
    beside = written(model, tmp_path, open_items=32, intervention_controls=[nullcontext] * 2, **options).summary
    assert beside["claims"]["changes_generation"] == "supported"


def test_likelihood_on_data_tests_its_test_pairs(model, tmp_path):
    class Prefers(Writer):
        def answer(self, request):
            if not (isinstance(request, Score) and "glad" in request.candidates):
                return super().answer(request)
            pushes = [self.push("", steer) if steer else 0 for steer in request.steers]
            return np.array([[[push * (text == "glad") for text in request.candidates]] * 2 for push in pushes], "f")

    pairs = pd.DataFrame({"prompt": PROMPTS, "wanted": "glad", "unwanted": "sad"})
    options = {"task": "pairs", "contrast": None, "test_pairs": None, "scorer": "likelihood", "controls": 8}
    result = planted_audit(model, tmp_path, HAPPY, Prefers(model, noise=0.01), pairs, **options)
    assert (result.summary["free_text_verdict"], study(result)["effect"]["value"]) == ("changes_text", 4)
    assert set(pd.read_parquet(tmp_path / "tables/replies.parquet")["item"]) <= set(result.scores.pair)


def test_likelihood_and_loss_match_plain_forward_passes_and_controls_write_nothing(model, tokenizer, tmp_path):
    rows = [{"prompt": f"Was it {n}?", "wanted": "good", "unwanted": f"bad in my text {n}"} for n in range(3)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    steer = sa.Steer(random_vector(1), layer=1, alpha=2, at="response")
    options = {"scorer": "likelihood", "controls": 2, "max_new_tokens": 3, "studies": "open-ended"}
    result = sa.audit(vector=steer, model=model, out=tmp_path / "run", open_prompts=tmp_path / "pairs.jsonl", **options)
    before, after = model.text.chat_frame()

    def plain(prompt, candidates, steers):
        return naive_scores(model.hf, tokenizer, [before.removeprefix("<s>") + prompt + after], candidates, steers)[0]

    changes = [
        plain(row["prompt"], [row["wanted"], row["unwanted"]], [None, steer]) @ [1, -1] @ [-1, 1] for row in rows
    ]
    assert study(result)["effect"]["value"] == pytest.approx(np.mean(changes), abs=1e-4)
    replies = pd.read_parquet(tmp_path / "run/tables/replies.parquet").dropna(subset="reply")
    assert set(replies.steer) == {"unsteered", "vector"}
    losses = [-plain(row.question, [row.reply.strip()], [None])[0, 0] for row in replies.itertuples()]
    assert replies.loss.tolist() == pytest.approx(losses, abs=1e-4)


def test_the_commands_try_audit_and_repeat(model, model_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steer = sa.Steer(random_vector(1), layer=1, at="all")
    sa.save_vector(steer, "mine.gguf")
    shared = ("--model", model_folder, "--max-new-tokens", "3")
    status, out, _ = command(capsys, "try", "mine.gguf", *shared, "--prompt", "Was it good?", "--doses=-1,3")
    assert status == 0 and re.findall(r"unsteered|alpha \S+", out) == ["unsteered", "alpha -1", "alpha 3"]
    from steeraudit.workflows.generate import try_vector

    replies, _ = try_vector(model, ["Was it good?"], vector=steer, max_new_tokens=3)
    name, reply = list(replies["Was it good?"].items())[-1]
    assert [reply] == sa.generate(model, ["Was it good?"], steer.replace(alpha=float(name.split()[1])), 3)
    (tmp_path / "words.txt").write_text("good")
    audit = ("audit", "--vector", "mine.gguf", *shared, "--scorer", "words:words.txt", "--out", "run", "--alpha", "1")
    audit += ("--open-items", "2", "--controls", "20", "--studies", "open-ended")
    status, out, _ = command(capsys, *audit, "--dry-run")
    assert status == 0 and "generating replies" in out and not (tmp_path / "run").exists()
    status, out, _ = command(capsys, *audit)
    assert status == 0 and out.startswith("Inconclusive. ")
    first = sa.load_run("run").summary
    assert command(capsys, *shlex.split(first["command"])[1:])[0] == 0
    assert sa.load_run("run").summary["studies"] == first["studies"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorer": None}, "replies need a score"),
        ({"vector": None}, "Give DATA"),
        ({"scorer": "sentiment"}, "one of classifier:MODEL:LABEL, words:FILE, trait:TEXT, instruction, likelihood"),
        ({"scorer": 3}, "a name such as words:FILE, or a function"),
        ({"scorer": lambda reply: 1}, "two arguments"),
        ({"scorer": lambda prompt, reply: "good"}, "returned 'good'"),
        ({"scorer": lambda prompt, reply: None}, "gave no number"),
        ({"scorer": "likelihood"}, "wanted and unwanted"),
        ({"open_prompts": [1, 2]}, "a file, or a list of strings"),
        ({"open_prompts": []}, "at most one prompt"),
        ({"rubric": 3}, "^--rubric cannot be 3: it should be a valid string.$"),
        ({"test_pairs": 4}, "--test-pairs would change nothing, since it is for an audit on DATA"),
        ({"studies": "inverted"}, "--studies inverted is for an audit on DATA"),
        ({"alpha": 1, "doses": "1,2"}, "only one"),
    ],
)
def test_bad_options_name_their_fix(model, tmp_path, options, message):
    with pytest.raises(sa.InputError, match=message):
        written(model, tmp_path, **options)
