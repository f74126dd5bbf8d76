"""Small templates that behave as public ones do, and tokenizers with habits of their own."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import transformers
from packaging.version import Version
from planted import planted_audit, push
from tiny import naive_scores, random_vector, tiny_tokenizer
from tokenizers import processors

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.loading import load_description
from steeraudit.engine.requests import KL, Prompt, collect
from steeraudit.engine.text import Tokenizer


def template(prompt, reply="", reasoning=None, content="m.content", opening=""):
    """`prompt` ends the generation prompt, `reply` starts a finished reply, and `reasoning` surrounds its thoughts."""
    start, end = reasoning or ("", "")
    thought = f"{{{{ {start!r} + m.reasoning_content + {end!r} }}}}" if reasoning else f"{{{{ {reply!r} }}}}"
    return (
        f"{opening}{{% for m in messages %}}<{{{{ m.role }}}}>{{% if m.role == 'assistant' %}}"
        f"{{% if m.reasoning_content %}}{thought}{{% else %}}{{{{ {reply!r} }}}}{{% endif %}}"
        f"{{% endif %}}{{{{ {content} }}}}<end>{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<assistant>{{{{ {prompt!r} }}}}{{% endif %}}"
    )


def with_template(text):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = text
    return tokenizer


THINK = ("<think>\n", "\n</think>\n\n")
STARTS = {
    "the same start": (template(""), ""),
    "a space": (template("", " "), " "),
    "a channel": (template("", "<channel>final<say>", ("<channel>notes<say>", "<end>")), "<channel>final<say>"),
    "empty thinking in the reply": (template("", "<think></think>"), "<think></think>"),
    "empty thinking in the prompt": (template("<think>\n\n</think>\n\n", "", THINK), "<think>\n\n</think>\n\n"),
    "thinking left open": (template("<muse>", "", ("<muse>", "</muse>")), "<muse></muse>"),
    "thinking left open, never rendered": (template("<think>\n"), "<think>\n\n</think>\n\n"),
    "thinking, then a header": (template("<|BEGIN_A|><|END_A|>", "<|BEGIN_B|>"), "<|BEGIN_A|><|END_A|><|BEGIN_B|>"),
    "closed thinking, then a header": (template("<a></a>", "<b>", ("<a>", "</a><b>")), "<a></a><b>"),
    "half of the block in the reply": (template("<think></think>", "</think>"), "<think></think>"),
    "a marker after steps": (template("Steps:\n", "", ("", "\n[FINAL]\n")), "Steps:\n\n[FINAL]\n"),
    "parts, or the text is lost": (template("", " ", content="m.content[0].text"), " "),
    "parts, or an error": (template("", content="'' + m.content[0].text"), ""),
}


@pytest.mark.parametrize("case", STARTS)
def test_the_cue_goes_where_a_reply_starts(case):
    text, start = STARTS[case]
    assert Tokenizer(with_template(text)).chat_frame() == ("<user>", f"<end><assistant>{start}")


def test_a_conversation_ends_at_the_same_place():
    history = [{"role": "user", "content": "Hi {{ 1 }}"}, {"role": "assistant", "content": "Hello"}]
    before, after = Tokenizer(with_template(template("", " "))).chat_frame(
        [{"role": "system", "content": "Be brief."}, *history]
    )
    assert before == "<system>Be brief.<end><user>Hi {{ 1 }}<end><assistant> Hello<end><user>"
    assert after == "<end><assistant> "


def test_a_template_that_reads_the_clock_gets_one_date():
    opening = "{{ strftime_now('%Y-%m-%d, %A %B %-d') }}, day {{ strftime_now('%d') | int + 1 }}"
    before, _ = Tokenizer(with_template(template("", opening=opening))).chat_frame()
    assert before == "2025-01-01, Wednesday January 1, day 2<user>"


def test_a_template_that_fails_says_why():
    with pytest.raises(sa.InputError, match="Use --no-chat"):
        Tokenizer(with_template("{{ raise_exception('no tools here') }}")).chat_frame()


def test_an_appended_eos_is_not_where_the_answer_is_read(model):
    tokenizer = tiny_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    ending = sa.load_model(model.hf, tokenizer)
    prompts, steers = ["Is it good? Answer:", "It was.</s>"], [None, sa.Steer(random_vector(1), layer=1)]
    expected = naive_scores(model.hf, model.tokenizer, prompts, [" A"], steers)
    np.testing.assert_allclose(sa.score(ending, prompts, [" A"], steers), expected, atol=1e-4)
    prompt = Prompt("<s>" + prompts[0], 14)
    assert ending.text.encode([prompt], locate_scenario=True) == model.text.encode([prompt], locate_scenario=True)


@pytest.fixture(scope="module")
def bos_from_template(model):
    tokenizer = tiny_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.ByteLevel()
    return sa.load_model(model.hf, tokenizer)


def test_a_bos_that_only_the_template_adds_stays_without_the_template(model, bos_from_template, tmp_path):
    summary = planted_audit(bos_from_template, tmp_path, push(meaning=1), chat=False, test_pairs=4, controls=2).local
    prompt = summary["studies"]["remap"]["example"]["encodings"][0]["prompt"]
    assert prompt.startswith("<s>") and "<turn>" not in prompt and not summary["prompts"]["chat"]
    drift = KL(Prompt("It was a good"), " and bad text", (sa.Steer(random_vector(1), 1),), preamble="Hi. ")
    np.testing.assert_array_equal(*(collect(Executor(each), [drift]) for each in (model, bos_from_template)))


def test_a_token_that_opens_every_turn_is_no_bos():
    tokenizer = tiny_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.ByteLevel()
    tokenizer.chat_template = tokenizer.chat_template.removeprefix("{{ bos_token }}").replace("<turn>", "<s>")
    assert not Tokenizer(tokenizer).template_bos


def test_a_template_that_only_the_processor_has_is_found(model, tmp_path):
    bare, text = tiny_tokenizer(chat=False), template("", " ", content="m.content[0].text")
    model.hf.save_pretrained(tmp_path)
    bare.save_pretrained(tmp_path)
    assert not sa.load_model(tmp_path).text.has_chat_template
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": text}))
    for loaded in (
        sa.load_model(tmp_path),
        sa.load_model(model.hf, SimpleNamespace(tokenizer=bare, chat_template=text)),
    ):
        assert loaded.text.chat_frame() == ("<user>", "<end><assistant> ")
    assert bare.chat_template is None


def test_a_mistral_common_tokenizer_gives_its_own_tokens(tmp_path):
    library = pytest.importorskip("mistral_common", reason="it needs an older numpy; `make test-floors` has it")
    shutil.copy(Path(library.__file__).with_name("data") / "tekken_240911.json", tmp_path / "tekken.json")
    transformers.MistralConfig().save_pretrained(tmp_path)
    native = transformers.AutoTokenizer.from_pretrained(tmp_path)
    if Version(transformers.__version__) < Version("5.15"):
        with pytest.raises(sa.InputError, match="uninstall mistral-common"):
            load_description(str(tmp_path), native)
        return
    expected = native.apply_chat_template([{"role": "user", "content": "Is it good?"}])["input_ids"]
    tokenizer = Tokenizer(load_description(str(tmp_path), native)[1])
    prompt = "Is it good?".join(tokenizer.chat_frame())
    assert isinstance(native, transformers.MistralCommonBackend)
    assert list(tokenizer.encode([Prompt(prompt, 12)], locate_scenario=True)[0].tokens) == expected
    assert "[INST]" in tokenizer.control_strings
