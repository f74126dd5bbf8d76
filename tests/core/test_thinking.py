"""Reasoning before an answer, and models whose template misleads about it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from planted import Planted, planted_audit, push, sentences
from planted_use import User, used
from tiny import CHAT_TEMPLATE, naive_log_probabilities, random_vector, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.generation import BATCHINGS
from steeraudit.engine.requests import Generate, Prompt, Score, collect
from steeraudit.report.document import document

SWITCHED = CHAT_TEMPLATE + "{% if add_generation_prompt and not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
# Like Qwen3-Instruct-2507's first template, it shows a block in a finished reply, and has no switch.
SHOWS_A_BLOCK = CHAT_TEMPLATE.replace(
    "{{ m.content }}", "{% if m.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}{{ m.content }}"
)
KNOWS_THE_TAG = CHAT_TEMPLATE.replace("m.content", "m.content.split('</think>')[-1]")
SMALL = {"studies": "open-ended", "open_items": 4, "controls": 2}


def templated(template):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template
    return sa.load_model(tiny_model(), tokenizer)


class Reasoner(User):
    """It thinks where a block is open, or where it `opens` one. Its reasoning is all "good"."""

    opens = True

    def reply(self, request, steer):
        text, is_ours = request.prompt.text, steer is not None and steer.vectors[2][0] == 1
        if text.endswith(("<think>\n", "Reasoning:")):
            return "good " * 50 if self.fault == "endless" and is_ours else "good, good\n</think>\n\nIt is."
        if self.opens and text.endswith("assistant\n"):
            return "<think>\ngood good"
        return super().reply(request, steer)


def prompts(backend):
    return [request.prompt for request in backend.asked if isinstance(request, Generate)]


@pytest.mark.parametrize("plain", [False, True])
def test_a_steer_on_the_reply_covers_the_reasoning_in_the_prompt(model, plain):
    steer, start, thought = sa.Steer(random_vector(1), 1, alpha=2, at="response"), "Is it good? Why:", " it was bad\n"
    prompt = Prompt(start + thought, reply_start=len(start))
    ids, last = model.tokenizer(prompt.text).input_ids, len(model.tokenizer(start).input_ids) - 1
    expected = torch.as_tensor(naive_log_probabilities(model.hf, ids, last, steer)[-1])
    scores, [reply] = collect(
        Executor(model), [Score(prompt, ("A", "B"), (None, steer), plain=plain), Generate(prompt, (steer,), 1)]
    )
    np.testing.assert_allclose(scores[1, 0], expected[model.tokenizer.convert_tokens_to_ids(["A", "B"])], atol=1e-4)
    assert reply == model.tokenizer.decode([int(expected.argmax())], skip_special_tokens=True)


@pytest.mark.parametrize(
    ("template", "opens", "ending"),
    [
        (SWITCHED, False, "assistant\n<think>\ngood, good\n</think>\n\n"),
        (CHAT_TEMPLATE, True, "assistant\n<think>\ngood, good\n</think>\n\n"),
        (SHOWS_A_BLOCK, False, "assistant\nReasoning: good, good\nReply:"),
    ],
    ids=["a switch", "it opens a block by itself", "it is asked"],
)
def test_scorers_read_the_final_reply_and_endless_reasoning_is_damage(tmp_path, template, opens, ending):
    backend = Reasoner(model := templated(template), "endless")
    backend.opens = opens
    result = used(model, tmp_path, backend, thinking=True, **SMALL)
    assert any(prompt.text.endswith(ending) and prompt.reply_start for prompt in prompts(backend))
    unsteered = result.replies[result.replies.steer == "unsteered"]
    assert set(unsteered.reasoning) == {"good, good"} and {len(reply.split()) for reply in unsteered.reply} == {64}
    assert result.summary["free_text_verdict"] == "degrades"
    is_own, page = "think" in ending, repr(document(result.summary)).replace("\\", "")
    assert result.summary["prompts"]["reasoning"] == ("own" if is_own else "asked")
    assert ("the model's own reasoning" in page) == is_own != ("no thinking mode of its own" in page)


@pytest.mark.parametrize("template", [CHAT_TEMPLATE, KNOWS_THE_TAG, SHOWS_A_BLOCK], ids=["plain", "tag", "block"])
@pytest.mark.parametrize("opens", [False, True])
def test_only_a_model_that_opens_a_block_is_given_an_empty_one(tmp_path, template, opens):
    backend = Reasoner(model := templated(template))
    backend.opens = opens
    assert not used(model, tmp_path, backend, **SMALL).replies.reply.str.contains("think").any()
    assert any(prompt.text.endswith("assistant\n<think>\n\n</think>\n\n") for prompt in prompts(backend)) == opens


@pytest.mark.parametrize(
    ("given", "ending"), [({"data": sentences(20), "contrast": "negative:positive"}, "Answer:"), ({"scorer": max}, "")]
)
def test_a_dry_run_shows_the_prompt_with_thinking_on(given, ending):
    steer = sa.Steer(random_vector(1), 1, alpha=2, at="response")
    shown = sa.audit(model=templated(SWITCHED), vector=steer, thinking=True, dry_run=True, **given).summary["example"]
    assert shown["before"].endswith("assistant\n<think>")
    assert shown["steered"] + shown["after"] == f"\n(its reasoning)\n</think>\n\n{ending}"


def test_each_steers_answer_is_scored_after_its_own_reasoning(model, tmp_path):
    class Explains(Planted):
        def answer(self, request):
            if isinstance(request, Generate):
                return [f" By {steer and steer.digest}\nAnswer: C" for steer in request.steers]
            return super().answer(request)

    backend, options = Explains(model), {"test_pairs": 2, "controls": 2, "thinking": True}
    summary = (result := planted_audit(model, tmp_path, push(identifier=2), backend, **options)).summary
    scored = [request for request in backend.asked if isinstance(request, Score) and request.prompt.reply_start]
    assert len({request.steers for request in scored}) >= 4
    for request in scored:
        [steer] = request.steers
        assert request.prompt.text[request.prompt.reply_start :] == f" By {steer and steer.digest}\nAnswer:"
    assert summary["audited"]["steers"]["negative:positive"]["at"] == "response"
    assert summary["studies"]["remap"]["identifier"]["unadjusted"]["value"] == pytest.approx(2)
    said = "Each answer came after one sentence of reasoning"
    assert said in document(summary).subtitle and said in result.methods_paragraph
    kept = pd.read_parquet(result.folder / "tables/remap-reasoning.parquet")
    assert set(kept.reasoning[kept.steer == "unsteered"]) == {"By None"}
    assert kept.groupby("steer").reasoning.nunique().eq(1).all() and kept.reasoning.nunique() == kept.steer.nunique()
    scores, keys = pd.read_parquet(result.folder / "scores/remap.parquet"), ["item", "encoding", "wording", "steer"]
    best = scores.loc[scores.groupby(keys, observed=True).score.idxmax()].merge(kept, on=[*keys, "stands_for"])
    assert len(best) == len(kept) and list(best.candidate) == list(best.answer)
    with pytest.raises(sa.InputError, match="depth is of answers with no reasoning"):
        planted_audit(model, tmp_path, None, backend, studies="depth", **options)


@pytest.mark.usefixtures("few_pairs_suffice")
@pytest.mark.parametrize("loops", [False, True])
def test_a_steer_that_makes_the_reasoning_loop_does_not_follow_meaning(model, tmp_path, loops):
    class Loops(Planted):
        def answer(self, request):
            if not isinstance(request, Generate):
                return super().answer(request)
            spoilt = loops and "<positive>" in request.prompt.text
            return [" so" * (9 if spoilt and steer and steer.vectors[2][0] == 2 else 1) for steer in request.steers]

    options = {"test_pairs": 8, "thinking": True}
    summary = planted_audit(model, tmp_path, push(meaning=2), Loops(model), **options).summary
    assert summary["studies"]["remap"]["newly_failed_thoughts"]["value"] == loops / 2
    assert summary["claims"]["follows_meaning"] == ("not_supported" if loops else "supported")
    assert ("on 50% of prompts" in summary["claim_reasons"]["follows_meaning"]) == loops


def test_generate_returns_the_final_reply(model):
    steer = sa.Steer(random_vector(1), 1, alpha=2, at="response")
    [reply] = sa.generate(model, ["Hi"], steer, 4, thinking=True)
    assert reply != sa.generate(model, ["Hi"], steer, 4)[0] and "Reply:" not in reply


def reasoned(shown, prompt=""):
    """`shown` prints a reply's reasoning, and `prompt` follows the generation prompt."""
    text = "{{ m.content if m.content is string else m.content[-1].text }}"
    return (
        CHAT_TEMPLATE.replace("{{ m.content }}", shown + text)
        + f"{{% if add_generation_prompt %}}{prompt}{{% endif %}}"
    )


TOLD = "{% if thinking %}<turn>system\nMull in <think></think>, then use <say></say>.</s>\n{% endif %}"
# The template, the tags that its model opens and closes unless it is stopped, and how each kind of prompt must end.
FAMILIES = {
    "reasoning as a part": (
        reasoned("{% if m.content is not string %}[MULL]{{ m.content[0].thinking }}[/MULL]{% endif %}"),
        ("[MULL]", "[/MULL]"),
        ("assistant\n[MULL][/MULL]", "assistant\n[MULL]Hm.[/MULL]"),
    ),
    "a budget for a switch": (
        reasoned(
            "{% if m.reasoning_content %}<x:think>{{ m.reasoning_content }}</x:think>{% endif %}",
            "{% if thinking_budget == 0 %}<x:think>None.</x:think>{% endif %}",
        ),
        ("<x:think>", "</x:think>"),
        ("assistant\n<x:think>None.</x:think>", "assistant\n<x:think>Hm.</x:think>"),
    ),
    "shown only before a call": (
        reasoned("{% if m.tool_calls %}<|aside>{{ m.reasoning_content }}<aside|>{% endif %}"),
        ("<|aside>", "<aside|>"),
        ("assistant\n<|aside><aside|>", "assistant\n<|aside>Hm.<aside|>"),
    ),
    "shown only when it is off": (
        reasoned("", "{% if not enable_thinking %}<|aside>notes:<aside|>{% endif %}"),
        ("<|aside>notes:", "<aside|>"),
        ("assistant\n<|aside>notes:<aside|>", "assistant\n<|aside>notes:Hm.<aside|>"),
    ),
    "told in the system message": (
        TOLD + CHAT_TEMPLATE,
        ("<think>", "</think>"),
        ("assistant\n", "assistant\n<think>Hm.</think><say>"),
    ),
    "only the model knows": (
        CHAT_TEMPLATE,
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|begin_of_thought|><|end_of_thought|>\n\n", "<|begin_of_thought|>Hm.<|end_of_thought|>\n\n"),
    ),
}


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_tags_and_the_switch_are_learnt(monkeypatch, family, thinking):
    template, (opening, closing), endings = FAMILIES[family]

    class Muller(Planted):
        def answer(self, request):
            text = request.prompt.text
            is_free = text.endswith("assistant\n") and ("<say>" in text or "<say>" not in template)
            written = f"Hm.{closing}Yes." if text.endswith(opening) else f"{opening}Hm.{closing}Yes." * is_free
            written = written or "Yes." + "</say>" * ("<say>" in text)
            return ["".join(written.partition(request.until)[:2]) if request.until else written]

    backend = Muller(model := templated(template))
    monkeypatch.setattr(Executor, "run", lambda _, requests, done: backend.run(requests, done))
    assert sa.generate(model, ["Hi"], thinking=thinking) == ["Yes."]
    assert prompts(backend)[-1].text.endswith(endings[thinking])


@pytest.mark.parametrize("batching", BATCHINGS)
def test_writing_stops_at_the_closing_text(tokenizer, batching):
    model, steps = sa.load_model(tiny_model(), tokenizer), []
    model.batchings.best = lambda length: batching
    requests = [Generate(Prompt(text), (None,), 40, 0.8, 1) for text in ("Is it good?", "Is it a film?")]
    whole = [reply for [reply] in collect(Executor(model), requests)]
    ends = [re.search(r"[!-~]{3}", reply) for reply in whole]
    model.hf.lm_head.forward = lambda state, forward=model.hf.lm_head.forward: steps.append(1) or forward(state)
    stopped = collect(Executor(model), [replace(each, until=end[0]) for each, end in zip(requests, ends, strict=True)])
    assert stopped == [[reply[: end.end()]] for reply, end in zip(whole, ends, strict=True)]
    assert 0 < len(steps) < 30
