"""Placement on one simulated GPU and over two, offloaded weights, and compiled models."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from simulated_gpus import SimulatedGpus, spread
from tiny import offloaded, random_vector, tiny_model

import steeraudit as sa
from steeraudit.engine.budget import default_budget
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import (
    KL,
    Capture,
    Generate,
    Gradient,
    Loss,
    Prompt,
    Score,
    ScoreTarget,
    Tap,
    TextTarget,
    Unembed,
    collect,
)
from steeraudit.engine.sampling import Sampler

PROMPTS = [Prompt("Is it good? Answer:"), Prompt("Which film was quickly forgotten by all? Answer:")]
CANDIDATES = (" A", " maybe so")
STEER = sa.Steer(random_vector(1), layer=1)
STEERS = (
    STEER,
    sa.Steer({0: random_vector(2), 3: random_vector(3)}, at="all", op="clamp"),
    sa.Steer(random_vector(4, (4, 8)), layer=3, at="response", site="heads"),
    sa.Steer(random_vector(5), "everywhere"),
)


@pytest.fixture
def gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    for counter in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, counter, lambda _: 0)
    return SimulatedGpus()


def everything(model):
    requests = [
        request
        for prompt in PROMPTS
        for request in (
            Score(prompt, CANDIDATES, (None, *STEERS)),
            Score(prompt, CANDIDATES, (None, *STEERS), plain=True),
            Capture(prompt, (Tap(0), Tap(3))),
            Gradient(prompt, CANDIDATES, STEER, ((1.0, -1.0),)),
            KL(prompt, " A good one", STEERS),
            Unembed(prompt, CANDIDATES),
            Loss((ScoreTarget(prompt, CANDIDATES, (-1.0, -9.0)),), (STEER,)),
            Loss((TextTarget(prompt, " A good one", PROMPTS[0]),), (STEER,)),
        )
    ]
    numbers = np.concatenate([np.ravel(rows) for rows in collect(Executor(model), requests)])
    return numbers, collect(Executor(model), [Generate(prompt, STEERS, 2) for prompt in PROMPTS])


@pytest.mark.parametrize(
    ("family", "count", "dtype"),
    [
        ("llama", 1, torch.bfloat16),
        ("mistral-window", 2, torch.float32),
        ("llama4", 2, torch.float32),
        ("lfm2", 1, torch.float32),
    ],
)
def test_every_request_gives_on_gpus_what_it_gives_on_the_cpu(tokenizer, gpus, family, count, dtype):
    on_cpu = sa.load_model(tiny_model(family).to(dtype), tokenizer)
    numbers, replies = everything(on_cpu)
    hf = spread(tiny_model(family).to(dtype), count)
    with gpus:
        model = sa.load_model(hf, tokenizer)
        same_numbers, same_replies = everything(model)
        assert (model.path, model.device) == (on_cpu.path, ", ".join(f"cuda:{n}" for n in range(count)))
        assert model.fingerprint() == on_cpu.fingerprint()
    np.testing.assert_allclose(same_numbers, numbers, atol=max(1e-4, 16 * torch.finfo(dtype).eps))
    assert same_replies == replies


def test_the_simulation_refuses_what_a_gpu_would(gpus):
    with gpus:
        first, second = torch.ones(2, device="cuda:0"), torch.ones(2).to("cuda:1")
        assert (first[torch.tensor([0])] * torch.tensor(2)).device == torch.device("cuda:0")
        for wrong in (lambda: first + second, lambda: torch.cat([first, torch.ones(2)]), first.numpy):
            with pytest.raises((RuntimeError, TypeError), match=r"same device|numpy"):
                wrong()


def test_a_steer_on_every_token_is_sent_once(tokenizer, gpus):
    hf = spread(tiny_model(hidden_size=256), 1)
    steer = sa.Steer(dict.fromkeys(range(4), random_vector(1, 256)), at="all")
    with gpus:
        model = sa.load_model(hf, tokenizer)
        gpus.uploaded = tokens = 0
        for count in range(1, 6):
            prompts = [f"{number} {'word ' * (3 * count + number)}Answer:" for number in range(count)]
            tokens += sum(map(len, tokenizer(prompts).input_ids))
            sa.score(model, prompts, [" A"], [steer])
    assert gpus.uploaded < tokens * 4 * 256 * 4 / 10  # a tenth of one vector for each token and layer


def test_attention_copies_a_bounded_number_of_keys_once_and_never_by_cudnn(tokenizer, gpus):
    """Each unsteered row ends another prompt, so their tile sees every token. The steered rows' tiles see few."""
    prompts = [f"{number} {'word ' * 12}Answer:" for number in range(64)]
    steers, tokens = [None, STEER.replace(at="all")], sum(map(len, tokenizer(prompts).input_ids))
    expected = sa.score(sa.load_model(tiny_model(), tokenizer), prompts, [" A"], steers)
    hf = spread(tiny_model(), 1)
    with gpus:
        model = sa.load_model(hf, tokenizer)
        model.budget = replace(model.budget, pass_rows=2048)
        gpus.attended.clear()
        np.testing.assert_allclose(sa.score(model, prompts, [" A"], steers), expected, atol=1e-4)
    keys = [call.keys for call in gpus.attended]
    assert {heads for _, heads, _, _ in keys} == {2}  # of the four query heads
    assert max(width for _, _, width, _ in keys) > tokens / 2
    assert max(tiles * width for tiles, _, width, _ in keys) < 3 * tokens
    assert not any(call.may_use_cudnn for call in gpus.attended) and torch.backends.cuda.cudnn_sdp_enabled()


def test_replies_leave_room_for_a_model_that_was_loaded_later(tokenizer, gpus, monkeypatch):
    hf, prompts = spread(tiny_model(), 1), [f"{number} is it good?" for number in range(8)]
    with gpus:
        model = sa.load_model(hf, tokenizer)
        replies = sa.generate(model, prompts, None, 4)
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free := 2**16, free))
        gpus.attended.clear()
        assert sa.generate(model, prompts, None, 4) == replies
    steps = [call.keys for call in gpus.attended if call.queries[2] == 1]
    assert 0 < max(rows * length for rows, _, length, _ in steps) * model.budget.token_bytes <= 2**16 / 3


def test_a_mac_gets_a_budget_by_its_memory(model, monkeypatch):
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 2**30)
    kept = []
    for gib in (5, 49):
        monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda gib=gib: gib * 2**30)
        kept.append(default_budget(model.hf, model.shape, 512, torch.device("mps")).kept_bytes / 2**30)
    assert kept == [1, 12]


def test_on_a_mac_a_row_is_sampled_as_on_the_host_whatever_its_batch(gpus):
    logits, written = torch.randn(3, 50), torch.empty(3, 0)
    alone = Sampler(1.0, [7])(logits[2:], [0], written)
    with gpus:
        together = Sampler(1.0, [5, 6, 7])(logits.to("mps"), range(3), written).cpu()
    assert torch.equal(together[2:], alone)


def test_replies_do_not_copy_an_expert_for_each_row(tokenizer, gpus):
    hf, ways = spread(tiny_model("qwen3-moe"), 1), set()
    mlp = hf.model.layers[0].mlp

    def watched(state, forward=mlp.forward):
        ways.add(hf.config._experts_implementation)
        return forward(state)

    mlp.forward = watched
    hf.set_experts_implementation("grouped_mm")
    with gpus:
        sa.generate(sa.load_model(hf, tokenizer), ["Is it good?"], None, 3)
    assert ways == {"grouped_mm"}


@pytest.mark.parametrize("applied", [False, True])
def test_a_longer_reply_uploads_no_more(tokenizer, gpus, applied):
    hf, uploads = spread(tiny_model(), 1), []
    steer = sa.Steer(dict.fromkeys(range(4), random_vector(1)), at="response")
    with gpus:
        model = sa.load_model(hf, tokenizer)
        for length in (1, 3, 8):  # the first reply is preceded by a check
            gpus.uploads = 0
            with sa.apply(model, steer) if applied else nullcontext():
                sa.generate(model, ["Is it good?"], None if applied else steer, length)
            uploads.append(gpus.uploads)
    assert uploads[1] == uploads[2] > 0


def test_offloaded_weights_give_the_same_answers_to_every_request(model, model_folder, tmp_path):
    numbers, replies = everything(sa.load_model(offloaded(model_folder, tmp_path), model.tokenizer))
    expected = everything(model)
    np.testing.assert_allclose(numbers, expected[0], atol=1e-4)
    assert replies == expected[1]


def test_a_compiled_model_is_not_compiled_again(model):
    graphs = []
    compiled = torch.compile(tiny_model(), backend=lambda graph, _: graphs.append(graph) or graph.forward)
    adopted = sa.load_model(compiled, model.tokenizer)
    texts = [prompt.text for prompt in PROMPTS]
    np.testing.assert_array_equal(*(sa.score(each, texts, CANDIDATES, STEERS) for each in (adopted, model)))
    assert not graphs and adopted.fingerprint() == model.fingerprint()
