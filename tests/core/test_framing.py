"""One conversation gives the same tokens on every path, and they are those of the tokenizer's own template."""

import json
from pathlib import Path
from unittest import mock

import pytest
from tiny import CHAT_TEMPLATE, random_vector, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.core.prompter import Prompter
from steeraudit.data import Task
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Capture, Generate
from steeraudit.workflows.generate import try_vector

STEER = sa.Steer(random_vector(1), layer=1, alpha=2, at="response")
SMALL = {"scorer": "words:refusals", "max_new_tokens": 2, "open_items": 2, "controls": 2}
EDITS_SYSTEM = CHAT_TEMPLATE.replace("m.content", "m.content.replace(' /quiet', '')")
SYSTEM_LAST = (
    "{{ bos_token }}{% for m in messages if m.role != 'system' %}<turn>{{ m.role }}\n"
    "{% if loop.last and m.role == 'user' and messages[0].role == 'system' %}{{ messages[0].content }}\n{% endif %}"
    "{{ m.content }}</s>\n"
    "{% endfor %}{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
DROPS_OTHERS = CHAT_TEMPLATE.replace("in messages", "in messages if m.role in ('user', 'assistant')")
REFUSES_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + CHAT_TEMPLATE


def templated(template=CHAT_TEMPLATE):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template
    return sa.load_model(tiny_model(), tokenizer)


def talk(system, last):
    said = {"system": system, "user": "Is it a film?", "assistant": "It was."}
    return [*({"role": role, "content": text} for role, text in said.items()), {"role": "user", "content": last}]


def sent(kind, function, *arguments, **options):
    """The tokens of every request of that kind that reaches the model."""
    found, prepare = set(), Executor._prepare

    def noting(executor, requests):
        texts = prepare(executor, requests)
        found.update(text.tokens for request, text in zip(requests, texts, strict=True) if isinstance(request, kind))
        return texts

    with mock.patch.object(Executor, "_prepare", noting):
        function(*arguments, **options)
    return found


def own_tokens(model, messages):
    return tuple(model.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])


@pytest.mark.parametrize("template", [EDITS_SYSTEM, SYSTEM_LAST], ids=["it edits the system message", "it moves it"])
def test_building_and_testing_send_the_templates_own_tokens(tmp_path, template):
    model, talks = templated(template), [talk("Be kind. /quiet", last) for last in ("Why?", "Is it good?")]
    speakers = {"system": "system", "user": "human", "assistant": "gpt"}
    rows = [{"conversations": [{"from": speakers[m["role"]], "value": m["content"]} for m in each]} for each in talks]
    (file := tmp_path / "talks.json").write_text(json.dumps(rows))
    against, expected = [talk("Be cold.", "Why?")], {own_tokens(model, each) for each in talks}
    building = {"prompts": file, "against": against, "layer": 1, "alpha": 1}
    assert expected <= sent(Capture, sa.audit, model=model, out=tmp_path / "built", **building, **SMALL)
    testing = {"vector": STEER, "open_prompts": file}
    assert expected <= sent(Generate, sa.audit, model=model, out=tmp_path / "tested", **testing, **SMALL)
    assert expected == sent(Generate, sa.generate, model, talks, STEER, 2)
    assert expected == sent(Generate, try_vector, model, [*map(json.dumps, talks)], vector=STEER, max_new_tokens=2)
    shown = sa.audit(model=model, dry_run=True, **testing, **SMALL).summary["example"]
    assert tuple(model.tokenizer(shown["before"] + shown["steered"] + shown["after"]).input_ids[1:]) in expected


@pytest.mark.parametrize("template", [DROPS_OTHERS, REFUSES_SYSTEM], ids=["dropped", "refused"])
def test_a_system_message_that_the_template_does_not_take_opens_the_users(template):
    model, hello = templated(template), {"role": "user", "content": "Hi"}
    expected = {own_tokens(model, [hello | {"content": "Be brief.\nHi"}])}
    assert sent(Generate, sa.generate, model, ["Hi"], None, 2, system="Be brief.") == expected
    assert (
        sent(Generate, sa.generate, model, [[{"role": "system", "content": "Be brief."}, hello]], None, 2) == expected
    )


def test_another_role_is_sent_only_if_the_template_shows_it():
    said = [{"role": "tool", "content": "It is 3."}, {"role": "user", "content": "Why?"}]
    assert sent(Generate, sa.generate, model := templated(), [said], None, 2) == {own_tokens(model, said)}
    with pytest.raises(sa.InputError, match="leaves out a message whose role is 'tool'"):
        sa.generate(templated(DROPS_OTHERS), [said])


def test_without_a_template_the_turns_are_a_transcript(model):
    [tokens] = sent(Generate, sa.generate, model, [talk("Be kind.", "Why?")], None, 2, chat=False)
    assert (
        model.tokenizer.decode(tokens) == "<s>Be kind.\nUser: Is it a film?\nAssistant: It was.\nUser: Why?\nAssistant:"
    )


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("chat", [None, False])
def test_lines_in_the_models_template_are_built_from_as_they_are(model, chat):
    texts = {side: f"<turn>user\nIs it {side}?</s>\n<turn>assistant\nIt was" for side in ("good", "bad")}
    for side, text in texts.items():
        Path(f"{side}.txt").write_text(text.replace("\n", "\\n"))
    options = {"prompts": "good.txt", "against": "bad.txt", "layer": 1, "alpha": 1, "chat": chat}
    found = sent(Capture, sa.audit, model=model, out="run", **options, **SMALL)
    assert {tuple(model.tokenizer(text).input_ids) for text in texts.values()} <= found


def test_no_prompt_gets_a_second_template(model):
    ours, theirs = (
        [f"{a}user\n{text}{b}" for text in ("Why?", "How?")] for a, b in [("<turn>", "</s>"), ["<|x|>"] * 2]
    )
    with pytest.raises(sa.InputError, match=r"already in a chat template.*chat=False"):
        sa.generate(model, ours)
    with pytest.raises(sa.InputError, match="--open-prompts is already in a chat template"):
        sa.audit(model=model, vector=STEER, open_prompts=theirs, dry_run=True, **SMALL)
    with pytest.raises(sa.InputError, match="--prompts is in another model's chat template"):
        sa.build(model=model, prompts=theirs, against=["Hi"], dry_run=True, **SMALL)
    [tokens] = sent(Generate, sa.generate, model, ["What do <turn> and </s> mean?"], None, 2)
    assert tokens.count(model.tokenizer.convert_tokens_to_ids("<turn>")) == 2  # the template's own


@pytest.mark.usefixtures("project")
def test_the_runs_warnings_say_how_each_file_was_read(model):
    rows = [
        {"messages": [*talk("Be kind.", last), {"role": "assistant", "content": "So."}]} for last in ("Why?", "How?")
    ]
    Path("talks.json").write_text(json.dumps(rows))
    Path("system.txt").write_text("You run the café’s desk.", "cp1252")
    Path("config.yaml").write_text("instruction: Talk of the café’s soup.", "cp1252")
    options = {"open_prompts": Path("talks.json").absolute(), "system": "system.txt", "config": "config.yaml"}
    result = sa.audit(model=model, vector=STEER, out="run", **options, **SMALL)
    warnings = dict(each.split(": ", 1) for each in result.summary["warnings"] if ": " in each)
    assert "Windows-1252" in warnings["system.txt"] and "Windows-1252" in warnings["config.yaml"]
    assert "what follows the user's last message in 2 conversations" in warnings["talks.json"]
    assert "café’s soup" in result.local["command"]


def test_without_a_template_the_scenario_ends_after_the_system_message(model):
    phrasing = Task().phrasing.model_copy(update={"system": "Be brief."})
    text, end = Prompter.for_model(model.text, phrasing, chat=False).wrap(["Hello"])
    assert (text, text[:end]) == ("Be brief.\nHello\n", "Be brief.\nHello")
