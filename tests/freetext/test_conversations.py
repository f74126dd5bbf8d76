"""Conversations, system prompts and sampling, against the tokenizer's own template and a plain hook loop."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from planted_runs import DATA, FREE_TEXT, Cheerful, run
from tiny import naive_log_probabilities, random_vector, steering_hooks, tiny_model

import steeraudit as sa
from steeraudit.data import Turn
from steeraudit.engine.executor import Executor
from steeraudit.engine.generation import BATCHINGS
from steeraudit.engine.requests import Generate, Prompt, collect
from steeraudit.freetext.conversation import reply_seed
from steeraudit.workflows.generate import try_vector

STEER = sa.Steer(random_vector(1), layer=1, alpha=2, at="response")


def messages(*said):
    roles = {"S": "system", "U": "user", "A": "assistant"}
    return [{"role": roles[each[0]], "content": each[2:]} for each in said]


def looped(model, ids, steer, length, temperature=0.0, seed=0):
    ids, last, random = list(ids), len(ids) - 1, torch.Generator().manual_seed(seed)
    for _ in range(length):
        scores = torch.as_tensor(naive_log_probabilities(model.hf, ids, last, steer)[-1]).float()
        token = torch.multinomial((scores / temperature).softmax(-1), 1, generator=random) if temperature else None
        if (token := int(scores.argmax() if token is None else token)) == 2:
            break
        ids.append(token)
    return model.tokenizer.decode(ids[last + 1 :], skip_special_tokens=True)


def plain_reply(model, said, steer, temperature=0.0):
    text = model.tokenizer.apply_chat_template(said, add_generation_prompt=True, tokenize=False)
    seed = reply_seed(0, [Turn(**each) for each in said])
    return (
        looped(model, model.tokenizer(text, add_special_tokens=False).input_ids, steer, 5, temperature, seed)
    ).rstrip("\ufffd")  # a character that is cut


@pytest.mark.parametrize("batching", BATCHINGS)
def test_sampled_replies_equal_a_plain_loop_however_they_are_batched(tokenizer, batching):
    model, prompts = sa.load_model(tiny_model(), tokenizer), ["Is it good?", "Is it a film that was forgotten?"]
    model.batchings.best = lambda length: batching
    # The last steer soon ends its replies, whose rows then leave the batch.
    steers = (None, STEER, sa.Steer(model.unembedding(2), 3, alpha=12, at="response"))
    found = collect(Executor(model), [Generate(Prompt(p), steers, 6, 0.8, seed) for seed, p in enumerate(prompts)])
    ids = [tokenizer(prompt).input_ids for prompt in prompts]
    assert found == [[looped(model, each, steer, 6, 0.8, seed) for steer in steers] for seed, each in enumerate(ids)]
    assert found[0][0] != looped(model, ids[0], None, 6)


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_the_model_answers_each_of_the_users_turns_under_the_steer(model, temperature):
    said = messages("S Be brief.", "U Hi", "A Hello", "U Is it good?")
    said += messages(f"A {plain_reply(model, said, STEER, temperature)}", "U Why?")
    asked = [[*said[1:4], said[-1]], said[1:2]]
    assert sa.generate(model, asked, STEER, 5, system="Be brief.", temperature=temperature) == [
        plain_reply(model, each, STEER, temperature) for each in (said, said[:2])
    ]


def test_generate_takes_an_intervention_and_a_seed(model):
    @contextmanager
    def hooked(hf):
        with steering_hooks(hf, STEER, lambda length: slice(None)):
            yield

    expected = sa.generate(model, ["Hi"], STEER.replace(at="all"), 5)
    assert sa.generate(model, ["Hi"], hooked, 5) == expected != sa.generate(model, ["Hi"], None, 5)
    first, again, other = (sa.generate(model, ["Hi"], None, 5, temperature=1, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_try_reads_a_conversation(model):
    said = messages("U Hi", "A Hello", "U Why?")
    replies, _ = try_vector(model, [json.dumps(said)], vector=STEER, alpha=2, max_new_tokens=5)
    assert [*replies.values()] == [
        {"unsteered": plain_reply(model, said, None), "alpha 2": plain_reply(model, said, STEER)}
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompts": [messages("S Be brief.")]}, "no message from the user"),
        ({"prompts": messages("U Hi")}, "list of strings or of conversations"),
        ({"temperature": -1}, "--temperature cannot be"),
        ({"system": "sytem.txt"}, "sytem.txt"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.generate(model, **{"prompts": ["Hi"]} | options)


@pytest.mark.usefixtures("project")
def test_open_prompts_are_real_turns_and_each_steer_continues_its_own(model):
    given = [messages("S Be kind.", f"U Thing {n}?", "A Yes.", "U Why?", "A A reference.") for n in range(2)]
    rows = [{"turns": said} for said in given] + [{"turns": ["Name one.", "Again."]}]
    Path("talks.json").write_text(json.dumps(rows))
    backend = Cheerful(model)
    run(model, backend=backend, vector="dosed.safetensors", open_prompts="talks.json", controls=2, **FREE_TEXT)
    asked = {request.prompt.text: request.steers for request in backend.asked if isinstance(request, Generate)}

    def rendered(said):
        return model.tokenizer.apply_chat_template(said, add_generation_prompt=True, tokenize=False)

    assert rendered(given[0][:-1]) in asked
    unsteered, steered = (
        [text for text in asked if "Again." in text and ("Level glad" in text) == on] for on in (0, 1)
    )
    assert any(None in asked[text] for text in unsteered) and steered and not any(None in asked[t] for t in steered)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("function", [sa.audit, sa.compare])
def test_a_system_prompt_reaches_the_model_and_nothing_that_is_shared(model, function):
    backend, options = Cheerful(model), DATA | {"vector": "direction.safetensors", "controls": 2}
    result = run(model, function, backend, system="It's zanzibar.", **options)
    lettered = [request.prompt.text for request in backend.asked if "Answer:" in request.prompt.text]
    assert lettered and all("<turn>system\nIt's zanzibar.</s>" in text for text in lettered)
    quoting = {path.name for path in result.folder.rglob("*.*") if b"zanzibar" in path.read_bytes()}
    assert quoting <= {"run.json", "items.html", "remap-examples.parquet"}  # which hold the user's texts
    assert function is sa.compare or "zanzibar" in result.local["command"]
