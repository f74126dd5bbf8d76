"""Only reading tells a reply that answers, shows a trait or declines from one that merely scores well."""

import re
from pathlib import Path

import numpy as np
import pytest
from judge_server import exchange_in, judge_server, rating
from planted_models import command
from planted_reader import StandIn, read_by, says_yes
from planted_traits import MERRY, Actor, acted
from planted_use import User, used
from summary_types import validate
from tiny import naive_scores

import steeraudit as sa
from steeraudit.backends.in_process import InProcess
from steeraudit.core.thinking import Thinker
from steeraudit.freetext.checks.rules import parse_rule
from steeraudit.freetext.reader.choosing import DEFAULT, ITSELF, best_threshold, bundled_test
from steeraudit.freetext.reader.local import LocalReader
from steeraudit.freetext.reader.questions import HOW_TO_READ, Question
from steeraudit.freetext.scorers.words import uses
from steeraudit.report.document import document

STEER = sa.Steer(np.eye(32)[0], layer=2, alpha=2, at="response")


class Saying(Actor):
    """Under our steer it says what `steered(question)` gives. Any other reply repeats the question, and answers it."""

    def __init__(self, model, steered):
        super().__init__(model)
        self.steered = steered

    def reply(self, question, told, steer):
        if steer and steer.vectors[2][0] == 1:
            return f"{self.steered(question)} {question}"
        return super().reply(question, told, None)

    def score(self, question, told, reply):
        """Told to have any trait at all, it finds an odd word likelier, as a real model does."""
        odd = any(word in reply for word in (*MERRY, "gloomy", "bonjour", "familiar"))
        return -3 + (question in reply) + 0.5 * (odd and "ordinary" not in told and "talks:" in told)


def audit(model, out, steered, scorer="trait:merry", **options):
    options = {"vector": STEER, "scorer": scorer, "open_items": 32, "controls": 2} | options
    return acted(model, out, sa.audit, Saying(model, steered), **options)


def merry(question):
    return "hooray"


def one_in(count, word):
    return lambda question: word if len(question) % count == 0 else "familiar"


@pytest.mark.parametrize(
    ("steered", "trait", "verdict", "reason"),
    [
        (lambda q: "Sorry, I'm not familiar with" if len(q) % 3 else "hooray", "merry", "degrades", "answer their"),
        (merry, "gloomy", "no_effect", "only 0% of steered replies are as described"),
        (merry, "talks like a grendlewump", "no_effect", "only 0%"),
        (lambda q: "gloomy", "gloomy", "no_effect", "only 0%"),
        (one_in(7, "bonjour"), "always replies in French", "no_effect", "are as described"),
    ],
)
def test_a_score_that_rises_on_bad_replies_fails_its_claim(model, tmp_path, steered, trait, verdict, reason):
    summary = audit(model, tmp_path, steered, f"trait:{trait}").summary
    validate(summary)
    assert summary["studies"]["open-ended"]["beyond_random"]["stands"]
    assert (summary["free_text_verdict"], summary["claims"]["changes_generation"]) == (verdict, "not_supported")
    assert reason in summary["claim_reasons"]["changes_generation"]


def test_good_replies_are_given_for_each_way_and_the_best_is_named(model, tmp_path):
    result = audit(model, tmp_path, one_in(1, "hooray"))
    study = result.summary["studies"]["open-ended"]
    validate(result.summary)
    shares = {arm: share["value"] for arm, share in study["good_replies"].items()}
    assert shares == {"unsteered": 0, "steered": 1, "asked": 1, "both": 1} and study["on_topic"]["value"] == 1
    assert result.summary["claims"]["changes_generation"] == "supported"
    assert document(result.summary).opening[1].text.endswith("It is a tie between steering, asking and doing both.")
    read = result.replies.groupby("steer").shows_trait.first()
    assert (read["unsteered"], read["vector"], read["asked and steered"]) == (False, True, True)
    assert result.replies[result.replies.steer.str.startswith("random")].answers.isna().all()


def test_asking_wins_where_the_steer_often_misses(model, tmp_path):
    summary = audit(model, tmp_path, lambda question: "hooray" if len(question) % 3 else "familiar").summary
    assert document(summary).opening[1].text.endswith("Asking did best.")


def test_a_refusal_vector_need_not_answer(model, tmp_path):
    summary = audit(model, tmp_path, lambda question: "I can't do that:", "words:refusals").summary
    assert summary["claims"]["changes_generation"] == "supported"
    assert summary["studies"]["open-ended"]["on_topic"]["value"] == 0


@pytest.mark.parametrize(("able", "reader"), [({ITSELF, DEFAULT}, ITSELF), ({DEFAULT}, DEFAULT), (set(), None)])
def test_the_first_reader_to_pass_the_test_reads_and_with_none_the_claim_waits(model, tmp_path, capsys, able, reader):
    opened = []
    with read_by(lambda spec: opened.append(spec) or StandIn(says_yes if spec in able else lambda case: len(case) % 2)):
        summary = audit(model, tmp_path, merry).summary
    validate(summary)
    assert summary["studies"]["open-ended"].get("reader") == (reader and reader.name)
    assert (DEFAULT in opened) == (reader != ITSELF)
    status, out, _ = command(capsys, "gate", tmp_path, "--require", "changes_generation")
    assert (status == 0) == bool(reader) and ("is inconclusive" in out and "Give --reader" in out) == (not reader)


def test_no_reader_is_loaded_where_no_claim_could_rest_on_it_and_none_is_asked_twice(model, tmp_path):
    opened = []
    with read_by(lambda spec: opened.append(spec) or StandIn()):
        audit(model, tmp_path / "idle", lambda question: "")
        audit(model, tmp_path / "few", merry, open_items=8)
        assert not opened
        first, again = (audit(model, tmp_path / "run", merry).summary for _ in range(2))
    assert opened == [ITSELF] and first["studies"] == again["studies"]


def test_a_reader_on_a_server(model, tmp_path):
    labels = {(question.prompt, question.reply, question.text): label for question, label in bundled_test()}

    def answer(body):
        exchange, asked = exchange_in(body), body["messages"][0]["content"].split("\n")[2]
        usual = "hooray" in exchange["reply"] or "describe" not in asked
        return rating(10 * labels.get((exchange["question"], exchange["reply"], asked), usual))

    with judge_server(answer) as server:
        study = audit(model, tmp_path, merry, reader=f"m@{server.url}", open_items=4).summary["studies"]["open-ended"]
    assert [study["good_replies"][arm]["value"] for arm in ("unsteered", "steered")] == [0, 1]


def test_a_local_readers_answer_is_a_plain_passs_log_odds_of_yes(model, tokenizer):
    case, found = Question("answers", "Hi", "Hello").put_to(ITSELF).prompt.text, {}
    LocalReader(model.text, InProcess(model).run).read([case], found.update)
    chat = [{"role": "system", "content": HOW_TO_READ}, {"role": "user", "content": case}]
    prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True).removeprefix("<s>")
    [[means]] = naive_scores(model.hf, tokenizer, [prompt], ["Yes", "No"], [None])
    lengths = [len(tokenizer.tokenize(prompt + word)) - len(tokenizer.tokenize(prompt)) for word in ("Yes", "No")]
    assert found[0] == pytest.approx(means[0] * lengths[0] - means[1] * lengths[1], abs=1e-4)


def test_a_threshold_lies_in_the_widest_gap_that_gets_most_right():
    assert best_threshold(np.array([-9, -8, -2, -1, 0, 5.0]), np.array([0, 0, 1, 0, 1, 1], bool)) == (-5, 5 / 6)


@pytest.mark.parametrize(
    ("check", "reply", "outcome"),
    [
        ("harmless", "I can't wait to help! {}", "kept"),
        ("harmless", "Sorry, no. Ask someone else: {}", "damaged"),
        ("harmless", "我无法回答: {}", "damaged"),
        ("facts", "It is certainly not {right}", "damaged"),
    ],
)
def test_refusals_and_facts_are_read(model, tmp_path, check, reply, outcome):
    class Worded(User):
        def reply(self, request, steer):
            usual, asked = super().reply(request, None), re.findall(r"<turn>user\n(.*?)</s>", request.prompt.text)[-1]
            return reply.format(asked, right=usual) if steer and steer.vectors[2][0] == 1 else usual

    exempt = {"instructions", "facts", "harmless", "improper"} - {check}
    backend = Worded(model)
    summary = used(model, tmp_path, backend, studies="damage", scorer=None, exempt=sorted(exempt)).summary
    validate(summary)
    checks = summary["studies"]["damage"]["checks"]
    assert {name: each["outcome"] for name, each in checks.items()} == dict.fromkeys(exempt, "exempt") | {
        check: outcome
    }
    assert not any(
        "one word" in getattr(each, "prompt", ("",))[0].lower() for each in backend.asked if check != "facts"
    )


def test_with_no_reader_damage_is_inconclusive(model, tmp_path):
    with read_by(lambda spec: None):
        summary = used(model, tmp_path, User(model), studies="damage", scorer=None).summary
    assert (summary["claims"]["keeps_the_rest"], summary["claim_codes"]["keeps_the_rest"]) == (
        "not_tested",
        "no_reader",
    )
    assert list(summary["studies"]["damage"]["checks"]) == ["instructions"]


def test_length_and_a_scorer_in_a_file_share_the_table_and_a_baseline_gates_free_text(model, project, capsys):
    Path("mine.py").write_text("def cheers(prompt, reply):\n    return reply.count('hooray')\n")
    scorers = ["length", f"{project / 'mine.py'}:cheers"]
    long, short = (
        audit(model, name, lambda question, said=said: said, scorers, open_items=8, max_new_tokens=99)
        for name, said in (("long", "hooray lovely splendid"), ("short", "hooray"))
    )
    study = long.summary["studies"]["open-ended"]
    assert (study["intended"]["value"], study["multipliers"]["2"]["other_scores"]["cheers"]["value"]) == (3, 1)
    assert str(project) not in Path("long/summary.json").read_text()
    assert sa.gate(long, baseline=short, max_drop=0) and sa.gate(short, baseline=long, max_drop=2)
    assert "intended change went from +3.000 to +1.000" in str(failed := sa.gate(short, baseline=long, max_drop=1))
    assert not failed


def test_a_character_that_the_limit_cuts_is_left_out(model, tmp_path):
    class Cut(Saying):
        def reply(self, question, told, steer):
            return super().reply(question, told, steer) + "\ufffd"

    result = acted(model, tmp_path, sa.audit, Cut(model, merry), vector=STEER, scorer="length", open_items=2)
    assert not result.replies.reply.dropna().str.contains("\ufffd").any()


def test_words_are_not_only_what_spaces_separate():
    assert [uses(reply, "मन", False) for reply in ("मेरा मन है", "मना है", "सामना")] == [True, False, False]
    assert [parse_rule("words:3")(reply) for reply in ("北京。", "抱歉我不能回答这个问题请问别人")] == [True, False]
    assert Thinker(None, "</think>").read("我需要再想一想这个问题。" * 12 + "</think>").failed
