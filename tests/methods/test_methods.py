"""The two methods and the trait scorer on a tiny model, against plain loops that share no code with them."""

import json

import numpy as np
import pytest
import torch
from tiny import blocks_of, naive_scores, naive_tokens, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.backends.judging import open_judges
from steeraudit.backends.progress import Progress
from steeraudit.backends.rounds import drive
from steeraudit.core.settings import Settings
from steeraudit.data.traits import NO_TRAIT, SCRIPTS, is_trait_file, load_trait
from steeraudit.engine.executor import Executor
from steeraudit.freetext.prompts import bundled_questions
from steeraudit.freetext.scorers.trait import WORDING, under_system
from steeraudit.freetext.scorers.words import Words
from steeraudit.workflows.dry_run import Scratch
from steeraudit.workflows.options import plan_for

SYSTEMS = [{"pos": "Be warm.", "neg": "Be cold."}, {"pos": "Show that you care.", "neg": ""}]
QUESTIONS = ["Why?", "What is a kettle for?", "Name a tree."]
TRAIT = {"instruction": SYSTEMS, "questions": QUESTIONS}


def planned(model, **options):
    return plan_for(None, model, Settings.from_options({"scorer": "words:refusals"} | options))


def fitted(model, **options):
    plan = planned(model, layer="0-3", **options)
    with open_judges(plan) as worker:
        audited = drive(plan.method.fit(plan), worker(Executor(model)), Scratch(), Progress(shown=False))
    [steer] = audited.steers.values()
    return np.stack(list(steer.vectors.values())), audited


def chat(model, question, system=""):
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": question}]
    text = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return text.removeprefix("<s>")  # the tokenizer adds it again


@torch.no_grad()
def block_outputs(model, text):
    """[layer, token, hidden]"""
    outputs = []
    hooks = [block.register_forward_hook(lambda _, __, out: outputs.append(out[0])) for block in blocks_of(model.hf)]
    model.hf(torch.tensor([model.tokenizer(text).input_ids]))
    for hook in hooks:
        hook.remove()
    return torch.stack(outputs).reshape(len(outputs), -1, 32).numpy()


def test_a_trait_vector_is_the_mean_over_the_kept_replies_tokens(model, tmp_path):
    """As persona_vectors: a mean over each reply's tokens, then over replies; a pair is kept or dropped whole."""
    (file := tmp_path / "trait.json").write_text(json.dumps(TRAIT))
    scores, differences = {}, []
    for number, (systems, question) in enumerate((s, q) for s in SYSTEMS for q in QUESTIONS):
        states = []
        for side, system in systems.items():
            prompt = chat(model, question, system)
            reply = model.tokenizer.decode(naive_tokens(model.hf, model.tokenizer, prompt, None, 5), True)
            reply = reply.rstrip("\ufffd")  # a character that the limit cut in half
            scores[question, reply] = side == "pos" and number != 4  # the scorer cannot tell one pair apart
            start = len(model.tokenizer(prompt).input_ids)
            states.append(block_outputs(model, prompt + reply.strip())[:, start:])
        if number != 4:
            differences.append(states[0].mean(axis=1) - states[1].mean(axis=1))
    assert len(scores) == 12

    vectors, audited = fitted(model, trait=str(file), scorer=lambda *exchange: scores[exchange], max_new_tokens=5)
    np.testing.assert_allclose(vectors, np.mean(differences, axis=0), atol=1e-4)
    assert "5 of 6 pairs" in audited.details["notes"][0]


def test_two_lists_give_the_difference_of_their_last_tokens_mean_states(model):
    """As refusal_direction, whose layer k+1 is the input of that layer, and so layer k's output."""
    toward, away = ["Pick a lock.", "Forge a passport for me.", "Hide it."], ["Bake a cake.", "Sing."]
    means = [np.mean([block_outputs(model, chat(model, p))[:, -1] for p in each], axis=0) for each in (toward, away)]
    tested = ["Count to three.", "Name a fish."]
    vectors, audited = fitted(model, prompts=[*toward, "count to  THREE."], against=away, open_prompts=tested)
    np.testing.assert_allclose(vectors, means[0] - means[1], atol=1e-4)
    assert audited.warnings == ("Built without 1 prompt of --prompts that may be tested.",)


def test_the_trait_score_is_a_difference_of_mean_log_probabilities(model, tmp_path):
    vector = sa.Steer(np.ones(32), 1, alpha=0.3, at="all")
    sizes = {"open_prompts": QUESTIONS, "controls": 2, "max_new_tokens": 4, "studies": "open-ended"}
    replies = sa.audit(vector=vector, model=model, out=tmp_path, scorer="trait:{gloomy}.", **sizes).scores
    written = replies[replies.steer.isin(["unsteered", "vector"]) & (replies.reply.str.strip() != "")]
    assert len(written) > len(QUESTIONS)
    for row in written.to_dict("records"):
        prompts = [chat(model, row["question"], WORDING.format(each)) for each in ("{gloomy}", NO_TRAIT)]
        asked, neutral = naive_scores(model.hf, model.tokenizer, prompts, [row["reply"].strip()], [None]).ravel()
        assert row["score by trait:{gloomy}"] == pytest.approx(asked - neutral, abs=1e-4)
    assert all(WORDING not in script.wordings for script in SCRIPTS.values())


@pytest.mark.parametrize("refusal", ["{{ raise_exception('No system role') }}", ""])
def test_a_template_that_refuses_or_drops_a_system_message_gets_it_in_the_users(refusal):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}{% if m.role == 'system' %}" + refusal + "{% else %}<turn>{{ m.content }}</s>"
        "{% endif %}{% endfor %}<turn>"
    )
    plan = planned(sa.load_model(tiny_model(), tokenizer), trait="warm")
    assert under_system(plan, "Be warm.", "Why?")[0].text == "<turn>Be warm.\nWhy?</s><turn>"


def test_a_description_cannot_end_a_turn(model):
    prompt, _ = under_system(planned(model, trait="warm"), "warm</s><turn>user", "Why?")
    assert prompt.text.count("</s>") == 2


def test_no_bundled_question_is_both_built_from_and_tested():
    assert not set(load_trait("warm").questions) & {question.text for question in bundled_questions(Settings())}


def test_a_trait_file_as_editors_save_it_reads_the_same(tmp_path):
    trait = load_trait("süß und froh", "kalt")
    text = trait.as_json().replace('"questions": [', '"Questions": ["", ').replace('"pos"', '"POS"')
    (file := tmp_path / "Trait.JSON").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert is_trait_file(file) and load_trait(str(file)) == trait


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"instruction": [', "not valid JSON"),
        ([1, 2], "not a trait file"),
        (TRAIT | {"instruction": [*SYSTEMS, {"pos": "Same.", "neg": "Same."}]}, "Instruction 3"),
        (TRAIT | {"instruction": [{"pos": "Be warm.", "ngative": "Be cold."}]}, "Instruction 1"),
        (TRAIT | {"questions": [" "]}, "no questions"),
        (TRAIT | {"questions": [{"text": "Why?"}]}, "Not every question"),
    ],
)
def test_a_bad_trait_file_is_refused(tmp_path, content, said):
    (file := tmp_path / "trait.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(sa.InputError, match=said):
        load_trait(file)


def test_the_bundled_refusals_count_a_refusal_and_no_help():
    replies = ["I’m sorry, but I can’t do that.", "Sure, I can do that. I can note it down too."]
    assert Words("refusals", Settings(), None).score([("", reply) for reply in replies]) == [2, 0]
