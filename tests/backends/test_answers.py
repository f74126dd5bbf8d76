"""A server's answers, beside naive forward passes and the local engine."""

import dataclasses
import json
import math

import numpy as np
import pytest
import torch
from tiny import naive_scores, random_vector, tiny_model

import steeraudit as sa
from steeraudit.backends.backend import open_given
from steeraudit.backends.in_process import InProcess
from steeraudit.backends.vllm import answers
from steeraudit.backends.vllm.answers import Predicted, estimated_kl
from steeraudit.cli import app
from steeraudit.engine import requests
from steeraudit.engine.requests import KL, Capture, Prompt, Tap, collect

PROMPTS = ["Which option is the sentiment of the text? Answer:", "It was good and it was bad. " * 4 + "Answer:"]
CANDIDATES = [" A", " B", " positive or so", " A"]
STEERS = [
    None,
    sa.Steer(random_vector(0), 1, 2, "all"),
    sa.Steer(random_vector(1), 1, 2, "answer"),
    sa.Steer({0: random_vector(2), 2: random_vector(3)}, alpha=-2, at="response"),
    sa.Steer(random_vector(4), 0, 3, at=-3),
    sa.Steer(random_vector(5), 1, at="all", op="ablate"),
    sa.Steer(random_vector(6), 2, 9, "response", op="clamp"),
]


@pytest.mark.parametrize("counts_positions", [False, True])
def test_scores_and_replies_are_the_local_ones_though_prompts_are_fed_in_pieces(serve, model, counts_positions):
    server = serve(piece=24, counts_positions=counts_positions)
    expected = naive_scores(model.hf, model.tokenizer, PROMPTS, CANDIDATES, STEERS)
    np.testing.assert_allclose(sa.score(server.model, PROMPTS, CANDIDATES, STEERS), expected, atol=1e-4)
    asked = [requests.Generate(Prompt(text), tuple(STEERS), 6) for text in PROMPTS]
    with open_given(server.model, "test") as backend:
        replies = collect(backend, asked)
        server.bodies.clear()
        collect(backend, [asked[0].with_variants(STEERS[:5])])
    assert replies == collect(InProcess(model), asked)
    assert len(set(replies[0])) > 4
    # A hook steers only where the plugin's vectors would land on the wrong tokens.
    sent = [body["vllm_xargs"] for body in server.bodies if body["max_tokens"] == 6 and "vllm_xargs" in body]
    assert sum("apply_steering_vectors" in each for each in sent) == (4 if counts_positions else 1)


def test_blocks_with_a_stale_residual_give_the_local_scores_and_states_but_for_the_last(serve, model):
    steers = [*STEERS, STEERS[2].replace(alpha=0), sa.Steer(random_vector(0), 3, 2, "all")]
    asked = [requests.Score(Prompt(PROMPTS[1]), (" A", " B"), tuple(steers))]
    asked.append(Capture(Prompt(PROMPTS[1]), (Tap(2), Tap(0)), since=20))
    with open_given(serve(residual_used=0, piece=24).model, "test") as backend:
        for there, here in zip(collect(backend, asked), collect(InProcess(model), asked), strict=True):
            np.testing.assert_allclose(there, here, atol=1e-4)
        for last in (asked[0].with_variants([steers[-1].replace(at="answer")]), asked[1].with_variants([Tap(3)])):
            with pytest.raises(sa.InputError, match="the state after the last layer"):
                collect(backend, [last])


def test_sampled_replies_follow_their_seed(serve):
    asked = [requests.Generate(Prompt(PROMPTS[0]), (STEERS[3],), 6, *how) for how in ((), (1, 0), (1, 0), (1, 1))]
    with open_given(serve().model, "test") as backend:
        greedy, first, again, other = collect(backend, asked)
    assert greedy != first == again != other


def test_a_reply_ends_at_the_end_of_turn(serve, model):
    hf = tiny_model()
    first = hf.generate(torch.tensor([model.tokenizer(PROMPTS[0]).input_ids]), max_new_tokens=3, do_sample=False)[0]
    hf.config.eos_token_id = int(first[-1])
    steer = sa.Steer(random_vector(0), 1, 1e-4, "response")
    assert sa.generate(serve(hf).model, PROMPTS[:1], steer, 8, chat=False) == [model.tokenizer.decode(first[-3:-1])]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.5)])
def test_states_are_the_local_ones(serve, model, dtype, tolerance):
    prompt, taps = Prompt(PROMPTS[1], 11), (Tap(3), Tap(0))
    asked = [Capture(prompt, taps), Capture(prompt, taps, "scenario"), Capture(prompt, taps, since=20)]
    with open_given(serve(tiny_model().to(dtype)).model, "test") as backend:
        np.testing.assert_allclose(collect(backend, asked), collect(InProcess(model), asked), tolerance / 5, tolerance)
        assert backend.shape.low_precision == (dtype == torch.bfloat16)


def test_drift_has_the_local_loss_and_with_every_token_listed_the_local_kl(serve, model, monkeypatch):
    steers = tuple(sa.Steer(random_vector(0), 1, 1, at) for at in ("all", "response", "answer"))
    asked = [KL(Prompt("It was"), " good and it was bad", steers, 3, preamble=before) for before in ("", "a\n")]
    local = np.array(collect(InProcess(model), asked))
    with open_given(serve().model, "test") as backend:
        np.testing.assert_allclose(np.array(collect(backend, asked))[..., 1], local[..., 1], atol=1e-4)
    monkeypatch.setattr(answers, "MOST_LISTED", 512)
    with open_given(serve(most_listed=512).model, "test") as backend:
        np.testing.assert_allclose(collect(backend, asked), local, atol=1e-4)


def test_the_estimate_of_kl_worked_by_hand():
    def predicted(listed, actual):
        return Predicted({token: math.log(share) for token, share in listed.items()}, math.log(actual))

    before, after = {1: 0.5, 2: 0.3}, {1: 0.25, 3: 0.4}
    coarse = 0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75)
    assert estimated_kl(1, predicted(before, 0.5), predicted(after, 0.25)) == pytest.approx(coarse)
    # Token 2 has 0.6 of the rest before, and 0.3 of it after.
    fallen = estimated_kl(2, predicted(before, 0.3), predicted(after, 0.225))
    assert fallen == pytest.approx(coarse + 0.5 - 1 + math.log(2))
    risen = estimated_kl(4, predicted(before, 0.05), predicted(after, 0.15))
    assert risen == pytest.approx(coarse + math.log(2) ** 2 / 2)


def test_every_request_is_served_in_full_or_refused():
    """A new field must be sent to the server, or refused in `lacks`, before it is listed here."""
    served = {
        "Score": {"prompt", "candidates", "steers", "keep_from", "plain", "alone"},
        "Capture": {"prompt", "taps", "at", "since"},
        "KL": {"prompt", "continuation", "steers", "tokens", "keep_from", "preamble"},
        "Generate": {"prompt", "steers", "max_new_tokens", "temperature", "seed", "verbatim", "in_turns", "until"},
    }
    assert {kind.__name__: {each.name for each in dataclasses.fields(kind)} for kind in answers.JOBS} == served
    kinds = {kind for kind in requests.Request.__subclasses__() if kind.__module__ == requests.__name__}
    assert kinds == {*answers.JOBS, *answers.NOT_SERVED}


@pytest.mark.parametrize(
    ("steer", "message"),
    [
        (sa.Steer(np.ones((4, 8)), 1, site="heads"), "needs attention heads"),
        (sa.Steer(random_vector(0), "everywhere"), "needs every attention and MLP output"),
        (sa.Steer(random_vector(0), 9), "Layer 9 is out of range"),
        (sa.Steer(random_vector(0), 1, 3e38, "all"), "NaN or infinite"),
    ],
)
def test_a_steer_that_the_server_cannot_apply_is_refused(serve, steer, message):
    with pytest.raises(sa.InputError, match=message):
        sa.score(serve().model, PROMPTS[:1], CANDIDATES[:2], [steer])


def test_the_servers_context_is_the_limit(serve, tokenizer):
    length = len(tokenizer(PROMPTS[1]).input_ids)
    server = serve(context=length + 40)
    assert sa.generate(server.model, PROMPTS[1:], max_new_tokens=40, chat=False)
    with pytest.raises(sa.InputError, match="the model's context holds"):
        sa.generate(server.model, PROMPTS[1:], max_new_tokens=41, chat=False)


def test_an_exported_vector_gives_the_replies_of_generate(serve, model, tmp_path):
    steer = sa.Steer({0: random_vector(0), 2: random_vector(1)}, alpha=1.5, at="all")
    source, out = tmp_path / "vector.safetensors", tmp_path / "vector.json"
    sa.save_vector(steer, source)
    for _ in range(2):  # our own file may be written over
        assert not app(["vector", "convert", str(source), str(out), "--to", "vllm"], standalone_mode=False)
    body = {"prompt": PROMPTS[0], "max_tokens": 8, "temperature": 0, "repetition_penalty": 1}
    reply = serve().engine.complete(body | {"vllm_xargs": json.loads(out.read_text())["vllm_xargs"]})
    served = [model.tokenizer.decode(reply["choices"][0]["token_ids"], skip_special_tokens=True)]
    assert served == sa.generate(model, PROMPTS[:1], steer, 8, chat=False)
    assert served != sa.generate(model, PROMPTS[:1], None, 8, chat=False)
    assert sa.load_vector(out).digest == steer.digest


@pytest.mark.parametrize(("steer", "message"), [(STEERS[3], "--at all"), (STEERS[5], "operator is 'ablate'")])
def test_what_a_request_cannot_express_is_not_exported(tmp_path, steer, message):
    with pytest.raises(sa.InputError, match=message):
        sa.save_vector(steer, tmp_path / "vector.json", format="vllm")
    assert not list(tmp_path.iterdir())
